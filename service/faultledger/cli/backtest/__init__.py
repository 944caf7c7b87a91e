"""`faultledger backtest`."""

from faultledger.cli.backtest.command import backtest as backtest
