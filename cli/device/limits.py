"""`edgewit device limits`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...protocol.errors import EdgewitError
from ..output import json_option, say, show, table
from . import home_option

if TYPE_CHECKING:
    from ...device_app.limits import Limits, Spent
    from ...sensors.conditions import Conditions


class _NumberOrNone(click.ParamType):
    name = "N|none"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float | None:
        return None if str(value).lower() == "none" else click.FLOAT.convert(value, param, ctx)


_NUMBER = _NumberOrNone()


@click.command(epilog="Example: edgewit device limits --mains-only --daily-cpu-s 600")
@click.option("--mains-only/--on-battery", help="Whether it must be plugged in to work.")
@click.option("--min-battery-percent", type=_NUMBER, help="The least charge to work on while unplugged.")
@click.option("--max-temperature-c", type=_NUMBER, help="Stop at this, until it is 5 degrees cooler.")
@click.option("--max-battery-temperature-c", type=_NUMBER, help="The same for a battery, by 3 degrees.")
@click.option(
    "--when-battery-faulty/--not-when-battery-faulty", help="Whether to work while a battery reports a fault."
)
@click.option("--when-throttled/--not-when-throttled", help="Whether to work while throttled.")
@click.option("--threads", type=int, help="Threads for encoding and training.")
@click.option("--torch/--no-torch", help="Whether an installed torch trains. NumPy needs less memory.")
@click.option("--daily-cpu-s", type=_NUMBER, help="Seconds of CPU time a day.")
@click.option("--daily-energy-j", type=_NUMBER, help="Joules above idle a day. 3600 make a watt-hour.")
@click.option(
    "--sensor", metavar="NAME", help="auto, none, hwmon, pmic, rapl, macos, termux, battery or nvml."
)
@click.option("--watts", type=_NUMBER, help="Estimate energy, from the watts that one busy core adds.")
@click.option("--power-command", metavar="COMMAND", help="Measure with a command that prints watts.")
@click.option("--reset", is_flag=True, help="Go back to the defaults first.")
@home_option
@json_option
def limits(reset: bool, home: Path | None, as_json: bool, **options: object) -> None:
    """Show or set when the agent may work, and how energy is measured. A running agent follows."""
    from contextlib import closing

    from ...device_app.agent.limit_checker import broken_limit
    from ...device_app.limits import Limits, Spent, changed, spent_today
    from ...device_app.power import Power
    from ...device_app.store import STORE, Store, default_home
    from ...sensors.conditions import read_conditions

    source_of = click.get_current_context().get_parameter_source
    typed = click.core.ParameterSource.COMMANDLINE
    changes = {name: value for name, value in options.items() if source_of(name) == typed}
    _check_source(changed(Limits(), changes))
    home = (home or default_home()).expanduser()
    chosen, spent, is_new = Limits(), Spent(date.today().isoformat()), not (home / STORE).exists()
    if changes or not is_new:
        with Store(home, create=is_new) as store, store.transaction():
            chosen = changed(Limits() if reset else store.fact(Limits), changes)
            if reset or changes:
                store.save(chosen)
            spent = spent_today(store)
    if is_new:
        say(f"There is no device in {home} yet. These limits will hold for one that joins there.")
    now = read_conditions()
    reason = broken_limit(chosen, now, spent)
    with closing(Power(chosen)) as power:
        energy = {"source": power.source, "scope": power.scope, "estimated": power.estimated}
    source = f"Energy source: {power.source} ({power.scope})."
    if power.source is None:
        source = "There is no power sensor, so energy is neither reported nor limited. See --watts."
    verdict = f"Sitting out. {reason}" if reason else "Within its limits."
    show(
        as_json,
        {"limits": chosen, "now": now._asdict(), "today": spent, "energy": energy, "reason": reason},
        f"{table(('', 'Limit', 'Now'), _rows(chosen, now, spent))}\n\n{source}\n{verdict}",
    )


def _check_source(wanted: "Limits") -> None:
    from ...sensors.command import Command
    from ...sensors.discovery import find_sensor

    if wanted.power_command and Command(wanted.power_command).watts() is None:
        raise EdgewitError(
            "That command did not print watts. Its first line must be a number, such as 4.2, within "
            "3 seconds. For a pipeline, use sh -c '...', or cmd /c on Windows. Nothing was changed."
        )
    if wanted.sensor not in ("auto", "none") and find_sensor(wanted.sensor) is None:
        raise EdgewitError(f"No {wanted.sensor} sensor can be read here. Try --sensor auto.")


def _rows(limits: "Limits", now: "Conditions", spent: "Spent") -> list[tuple[str, object, object]]:
    def amount(value: float | None, unit: str) -> str | None:
        return None if value is None else f"{round(value, 2):,.10g}{unit}"

    def either(value: bool | None, yes: str, no: str) -> str | None:
        return None if value is None else yes if value else no

    joules = " J (estimated)" if spent.estimated else " J"
    return [
        (
            "Power",
            either(limits.mains_only, "mains", "mains or battery"),
            either(now.on_mains, "mains", "battery"),
        ),
        ("Least battery", amount(limits.min_battery_percent, "%"), amount(now.battery_percent, "%")),
        ("Temperature", amount(limits.max_temperature_c, " °C"), amount(now.temperature_c, " °C")),
        (
            "Battery temperature",
            amount(limits.max_battery_temperature_c, " °C"),
            amount(now.battery_temperature_c, " °C"),
        ),
        ("Battery health", either(limits.when_battery_faulty, "any", "no fault"), now.battery_health),
        (
            "Throttled",
            either(limits.when_throttled, "works on", "pauses"),
            either(now.throttled, "yes", "no"),
        ),
        ("Threads", limits.threads, ""),
        ("Torch", either(limits.torch, "if installed", "never"), ""),
        ("CPU time a day", amount(limits.daily_cpu_s, " s"), amount(spent.cpu_s, " s")),
        ("Energy a day", amount(limits.daily_energy_j, " J"), amount(spent.energy_j, joules)),
    ]
