"""The Jinja settings of the HTML reports."""

import jinja2


def create_template_environment(package_name: str) -> jinja2.Environment:
    """Return an environment that loads the templates of `package_name`, and escapes every value."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader(package_name, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
