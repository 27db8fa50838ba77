"""The parts of `formats.table`: containers, text, units and the choice of rows."""
