"""Where recordings come from: importers, downloads and the simulator."""
