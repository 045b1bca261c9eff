# The rig on a private network, a container to a node. docs/hosts.md says how to use it.
name: stream-uap

x-locked: &locked
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true

x-environment: &environment
  STREAM_UAP_BROKER: mqtt://172.29.71.10
  STREAM_UAP_BROKER_USER: rig
  STREAM_UAP_BROKER_PASSWORD: ${STREAM_UAP_BROKER_PASSWORD:-}
  # Addresses rather than names, since a container that is restarting has no name.
  STREAM_UAP_PEERS: 172.29.71.11,172.29.71.12,172.29.71.13

x-node: &node
  <<: *locked
  build: .
  user: "1000"
  environment: *environment
  restart: on-failure:3
  depends_on: [broker]

services:
  broker:
    <<: *locked
    image: eclipse-mosquitto:2
    user: "1883"
    environment: *environment
    entrypoint: [sh, -ec]
    command:
      - |
        : "$${STREAM_UAP_BROKER_PASSWORD:?choose a password for the broker}"
        umask 077
        cd "$$(mktemp -d)"
        printf '%s:%s\n' "$$STREAM_UAP_BROKER_USER" "$$STREAM_UAP_BROKER_PASSWORD" > passwords
        mosquitto_passwd -U passwords
        printf 'listener 1883\nallow_anonymous false\npassword_file %s/passwords\n' "$$PWD" > mosquitto.conf
        exec mosquitto -c mosquitto.conf
    restart: on-failure:3
    networks: {rig: {ipv4_address: 172.29.71.10}}

  replay:
    <<: *node
    command: [replay, --speed, "8", --loop]
    networks: {rig: {ipv4_address: 172.29.71.11}}

  jam:
    <<: *node
    command: [jam, --template, mi.npz]
    networks: {rig: {ipv4_address: 172.29.71.12}}

  classify:
    <<: *node
    command: [classify, --grace, "60", --json]
    networks: {rig: {ipv4_address: 172.29.71.13}}

  dashboard:
    <<: *node
    command: [dashboard]
    networks: [rig]

  trainer:
    <<: *locked
    profiles: [gpu]
    build:
      context: .
      args: {TORCH_INDEX: "https://pypi.org/simple"}
    user: ${STREAM_UAP_USER:-1000}
    environment: {HOME: /tmp, USER: rig}
    working_dir: /work
    volumes: [".:/work"]
    command: [train, mi.rec.npz, --device, cuda, --out, trained.model.npz]
    network_mode: none
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

networks:
  rig:
    internal: true
    ipam:
      config: [{subnet: 172.29.71.0/24, ip_range: 172.29.71.128/25}]
