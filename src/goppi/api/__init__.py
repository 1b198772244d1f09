"""What programs import: `Harness`, and the resident engine."""
