"""What tasks print and log, on its way to the client."""

import logging


def logging_levels() -> dict[str, int]:
    """The levels that are set in this process, by logger. Dask's own stay each process's affair."""
    loggers = {"": logging.root, **logging.root.manager.loggerDict}
    return {
        name: logger.level
        for name, logger in loggers.items()
        if isinstance(logger, logging.Logger) and (logger.level or not name) and not is_dasks(name)
    }


def is_dasks(logger_name: str) -> bool:
    return logger_name.partition(".")[0] in ("distributed", "tornado", "bokeh", "asyncio")
