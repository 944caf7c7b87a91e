"""A Lightning script as its manual has it, with two processes on each node."""

import os
import sys
import time

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def training_step(self, batch, _):
        if self.global_step == 1:
            print(f"rank {self.global_rank} of {self.trainer.world_size} in round {os.environ['FAULTLEDGER_ROUND']}")
        time.sleep(0.05)
        self.trainer.should_stop = self.trainer.strategy.broadcast(os.path.exists("finish")) and self.global_step > 1
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = lightning.Trainer(
    accelerator="cpu", strategy="ddp", devices=2, num_nodes=int(sys.argv[1]), max_epochs=-1, **quiet
)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(1000, 2)))
