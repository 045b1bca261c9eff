FROM python:3.12-slim

# The CPU build of PyTorch is a tenth of the size. The trainer asks for the CUDA one.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" "torch>=2.11,<2.15"

COPY . /src
RUN pip install --no-cache-dir /src && rm -r /src && useradd --create-home --uid 1000 rig

USER 1000
WORKDIR /home/rig
ENTRYPOINT ["stream-uap"]
CMD ["demo"]
