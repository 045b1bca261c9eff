"""LSL for samples and decisions, MQTT for dashboards and steering."""
