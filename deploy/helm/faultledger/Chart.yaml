apiVersion: v2
name: faultledger
description: Fault management for GPU and NPU clusters
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0" # From then on, a pod's token names its node.
