"""The programs and the Python client have one version."""

import vtrain


def test_every_program_prints_the_clients_version(workspace):
    programs = list(workspace.programs.iterdir())
    assert len(programs) >= 6
    for program in programs:
        printed = workspace.finish(workspace.start(program, "--version")).stdout
        assert printed == vtrain.__version__ + "\n", program
