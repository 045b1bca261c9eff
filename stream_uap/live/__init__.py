"""The rig: nodes, their wire format and their transports."""
