"""Building and running an image with no container engine. Packages come from wherever this machine gets its own."""

import ast
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PIP_OPTIONS = ("index-url", "trusted-host", "proxy", "timeout")
"""Those that mean the same inside a container."""


def output_of(*command):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout[-3000:] + finished.stderr[-3000:]
    return finished.stdout.strip()


def pip_secrets(folder):
    """Flags that give a build this machine's package index and certificate authorities."""
    listed = [line.split("=", 1) for line in output_of(sys.executable, "-m", "pip", "config", "list").splitlines()]
    by_rank = sorted(listed, key=lambda entry: entry[0].startswith(":env:"))
    options = {key.rpartition(".")[2]: ast.literal_eval(value) for key, value in by_rank}
    lines = [f"{name} = {' '.join(options[name].split())}" for name in PIP_OPTIONS if name in options]
    flags = [f"--secret=id=pip-conf,src={folder / 'pip.conf'}"]
    if "cert" in options:
        lines.append("cert = /run/secrets/pip-cert")
        flags.append(f"--secret=id=pip-cert,src={options['cert']}")
    (folder / "pip.conf").write_text("\n".join(["[global]", *lines]))
    return flags


class Buildah:
    """All that it stores lies in `folder`."""

    def __init__(self, folder):
        self._folder = folder
        self._command = ["buildah", "--storage-driver=vfs", f"--root={folder}/store", f"--runroot={folder}/run"]

    def __call__(self, *arguments):
        return output_of(*self._command, *arguments)

    def debian(self):
        """An image of this machine's release of Debian, with the Python that runs the tests. Debian's is older."""
        release, tree = platform.freedesktop_os_release()["VERSION_CODENAME"], self._folder / "debian"
        mirror = output_of("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Release: {release}").split()[0]
        # Debian's python3 brings the shared libraries that a Python built on this machine needs.
        output_of("debootstrap", "--variant=minbase", "--include=python3,ca-certificates", release, tree, mirror)
        shutil.copytree(sys.base_prefix, tree / "python", symlinks=True, ignore=shutil.ignore_patterns("site-packages"))
        (tree / "usr/local/bin/python3").symlink_to("/python/bin/python3")
        self("add", container := self("from", "scratch"), tree, "/")
        return self("commit", "--rm", "--quiet", container, "debian")

    def build(self, target, base):
        options = ["--isolation=chroot", "--format=docker", "--pull-never", *pip_secrets(self._folder)]
        what = [f"--file={ROOT}/docker/Dockerfile", f"--target={target}", f"--build-arg=BASE={base}"]
        self("build", *options, *what, f"--tag={target}", ROOT)
        return target

    def inside(self, container, *command, **variables):
        """The command line that runs a command in a container. It shares this machine's network and process ids."""
        settings = [f"--env={name}={value}" for name, value in variables.items()]
        return [*self._command, "run", "--isolation=chroot", *settings, container, "--", *command]


def is_possible():
    return os.geteuid() == 0 and all(map(shutil.which, ("buildah", "debootstrap")))
