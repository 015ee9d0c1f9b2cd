"""`driftline demo`."""

import tempfile
from argparse import Namespace
from pathlib import Path

from driftline.tpc.display import Source, View, scene
from driftline.tpc.quality import score
from driftline.tpc.simulation import simulate
from driftline_service.cli.report import row_counts, timing_table
from driftline_service.client.local import local_server
from driftline_service.client.synchronous import SyncClient
from driftline_service.plots.event import event_figure
from driftline_service.plots.figures import format_of, save


def main(arguments: Namespace) -> None:
    if arguments.picture:
        format_of(arguments.picture)
    flags = ["--device", arguments.device, *(["--threads", str(arguments.threads)] if arguments.threads else [])]
    with local_server(*flags) as url, SyncClient(url, token="") as client:
        simulation = simulate(arguments.collision, seed=arguments.seed, multiplicity=arguments.multiplicity)
        collision = {"pp": "pp", "pbpb": "Pb-Pb"}[arguments.collision]
        print(f"Posting a simulated {collision} collision of {row_counts(simulation.frame)} to {url}")
        result = client.result(client.submit(simulation.frame, simulation.settings))
    quality = score(simulation.truth, result)
    print(f"\n{timing_table(result.timing)}\n")
    print(f"tracks      {quality.n_tracks:,}")
    print(f"efficiency  {quality.efficiency:.1%} of {quality.n_findable:,} findable particles")
    print(f"fakes       {quality.fake_rate:.1%}")
    print(f"clones      {quality.clone_rate:.1%}")
    picture = arguments.picture or Path(tempfile.mkdtemp(prefix="driftline-demo-")) / "event.png"
    save(event_figure(scene(Source(result, simulation.frame), View()), f"Simulated {collision}"), picture)
    print(f"\nTo explore such an event, run driftline serve and open its page.\nThe picture is in {picture}")
