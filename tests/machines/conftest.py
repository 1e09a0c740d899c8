from cli.conftest import cli, figures  # noqa: F401
