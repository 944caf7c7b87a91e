"""The kinds of job that `apply` knows. To add one, write a module with a `JobKind`, and list it here."""

from faultledger.schedulers.kubernetes.kinds import batch, jobset, pytorch, volcano

KINDS = (batch.JOB, jobset.JOB_SET, jobset.TRAIN_JOB, pytorch.PYTORCH_JOB, volcano.VOLCANO_JOB)
