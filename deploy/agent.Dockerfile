# make agent && docker build --file deploy/agent.Dockerfile --tag faultledger-agent dist
# The agent finds the host's own NVML and nvidia-smi at run time, through the host's first process. NVIDIA's container
# runtime would lend them too, but can refuse to start a container on a node with a lost GPU.
FROM python:3.11-slim
ADD faultledger-agent.tar.gz /opt/
ENV PATH=/opt/faultledger-agent/bin:$PATH
CMD ["faultledger", "agent"]
