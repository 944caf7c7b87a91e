# make agent && docker build --file deploy/agent.Dockerfile --tag faultledger-agent dist
FROM python:3.11-slim
ADD faultledger-agent.tar.gz /opt/
# NVML is the host's own, reached through its first process. NVIDIA's container runtime would lend it too, but can
# refuse to start a container on a node with a lost GPU.
RUN link() { mkdir -p /opt/nvml/$1 && ln -s /proc/1/root$2/libnvidia-ml.so.1 /opt/nvml/$1/; } \
    && link debian /usr/lib/$(uname -m)-linux-gnu \
    && link redhat /usr/lib64 \
    && link operator /run/nvidia/driver/usr/lib/$(uname -m)-linux-gnu
ENV PATH=/opt/faultledger-agent/bin:$PATH LD_LIBRARY_PATH=/opt/nvml/debian:/opt/nvml/redhat:/opt/nvml/operator
CMD ["faultledger", "agent"]
