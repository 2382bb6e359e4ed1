"""Runs the outside tools that the build's tests use."""

import subprocess


def output_of(*command, **options):
    """Runs a command that must succeed, and returns what it printed."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout
