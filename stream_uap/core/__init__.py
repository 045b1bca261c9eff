"""Values and stream stages that know nothing of sockets or torch."""
