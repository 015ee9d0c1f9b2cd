"""`driftline compile`."""

from argparse import Namespace

from driftline import compile_kernels
from driftline_service.progress import show_compiling


def main(arguments: Namespace) -> None:
    count = compile_kernels(device=arguments.device, arch=arguments.arch, progress=show_compiling)
    print(f"{count} kernels are ready for {arguments.arch if arguments.device == 'cuda' else 'this CPU'}")
