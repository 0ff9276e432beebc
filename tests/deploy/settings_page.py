"""Prints docs/settings.md: `python -m tests.deploy.settings_page > docs/settings.md`."""

from stepwire_server.settings import Settings

HEAD = """\
# Settings

Each setting is an environment variable. Without the prefix and in lower case, it is also a field of
the `Settings` that `create_app` takes. `stepwire serve --help` lists those that have a flag, which
wins over the variable. A list has commas between its items, and an empty variable counts as unset.
[Deploying](deploying.md) explains those for credentials and monitoring.

| Variable | Default | Meaning |
|---|---|---|
"""


def shown(default):
    if default is None or default == ():
        return ""
    text = ",".join(default) if isinstance(default, tuple) else str(default)
    return f"`{text.lower() if isinstance(default, bool) else text}`"


def page():
    return HEAD + "".join(
        f"| `STEPWIRE_{name.upper()}` | {shown(field.default)} | "
        f"{' '.join(field.description.split())} |\n"
        for name, field in Settings.model_fields.items()
    )


if __name__ == "__main__":
    print(page(), end="")
