"""`serve`: the node, until it is told to stop."""

from edge.commands.options import Config, settings_from


def serve(config: Config = None) -> None:
    """Run the node. SIGHUP loads the bundle that the settings now name."""
    from edge.service.daemon import run_service

    run_service(settings_from(config), reload=lambda: settings_from(config))
