"""What Ascend MindCluster writes: faults, snapshots, fault configuration, job labels and rank tables."""
