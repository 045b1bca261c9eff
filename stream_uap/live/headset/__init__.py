"""`--source`: another program's LSL stream, made into a rig's clean stream."""
