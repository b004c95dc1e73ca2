"""From a plain function to a command: shared options, sections of help, and clear failures."""

import copy
import dataclasses
import functools
import inspect
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextvars import copy_context
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand
from typer.models import OptionInfo

from bagwise import progress
from bagwise.cli.terminal import bars, say
from bagwise.errors import InputError, on_command_line
from bagwise.preprocessing.check.forcing import forcing

_FAILED, _INTERRUPTED = 1, 130
_LESS_MEMORY = (
    "Out of memory. Try fewer --jobs, a smaller --param batch_size or --param max_instances, or "
    "--device cpu. Earlier files are unchanged."
)


def register(app: typer.Typer, function: Callable[..., None], name: str | None = None) -> None:
    """Add a command. A parameter whose type is a dataclass stands for an option per field."""
    parameters = list(_flatten(function))

    @functools.wraps(function)
    def run(**given: Any) -> None:
        copy_context().run(_run_reporting_errors, lambda: _call(function, given))

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(name, cls=_Sectioned)(run)


def _flatten(function: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            yield from _flatten(parameter.annotation)  # type: ignore[arg-type]
            continue
        kind, info = get_args(parameter.annotation)
        if isinstance(info, OptionInfo) and info.default is ...:
            # Typer 0.27.0 would take the case of the option's name from the metavar.
            info = copy.copy(info)
            info.default = f"--{parameter.name.replace('_', '-')}"  # in `Annotated`, the first name
        yield parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=Annotated[kind, info])


def _call(function: Any, given: dict[str, Any]) -> Any:
    """Call a function with the flattened options, gathered into their dataclasses again."""
    kinds = {name: each.annotation for name, each in inspect.signature(function).parameters.items()}
    groups = {name: _call(kind, given) for name, kind in kinds.items() if name not in given}
    return function(**{name: given[name] for name in kinds.keys() - groups}, **groups)


def _run_reporting_errors(work: Callable[[], None]) -> None:
    """Do a command's work, and turn each expected failure into one line and an exit status."""
    on_command_line.set(True)
    try:
        # A command that applies a saved model checks its bags once, by `files.check_new_bags`.
        with progress.listening(bars()), warnings.catch_warnings(), forcing():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            return work()
    except KeyboardInterrupt:
        say("Interrupted. No file was left half written. With --checkpoint, training can resume.")
        raise typer.Exit(_INTERRUPTED) from None
    except BrokenPipeError:
        raise  # the reader has seen enough, and Typer ends quietly
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: " * bool(error.filename) + (error.strerror or str(error))
    except MemoryError as error:
        message = f"{_LESS_MEMORY} {error}"
    except RuntimeError as error:
        # PyTorch has no class for the CPU's allocator, and the system ends a greedy process.
        signs = ("out of memory", "can't allocate memory", "SIGKILL")
        if not any(sign in str(error) for sign in signs):
            raise
        message = _LESS_MEMORY
    say(f"Error: {message}".strip(), style="red")
    raise typer.Exit(_FAILED)


class _Sectioned(TyperCommand):
    """Help under headings. Typer has them only with Rich, which doubles the time that it takes."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        # "argument" sorts before "option".
        for parameter in sorted(self.get_params(ctx), key=lambda one: one.param_type_name):
            if record := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
                sections[getattr(parameter, "rich_help_panel", None) or usual].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
