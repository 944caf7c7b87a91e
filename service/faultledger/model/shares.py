"""A scheduler may count shares of a GPU as GPUs. The agent and the fold must agree on when it has."""

_BOARD, _LARGEST_SERVER = 8, 16  # in accelerators


def is_count_of_shares(count: int, found: int) -> bool:
    """Up to half of a server's accelerators can well be lost together, but a server has only so many."""
    if found == 0 or count < 2 * found:
        return False
    return count > _LARGEST_SERVER or (count > _BOARD and count > 2 * found and count % found == 0)
