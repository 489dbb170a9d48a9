"""The programs that time frit."""
