"""Where the repository, the binary under test and the Kubernetes tools are."""

import os
import shutil
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("KUBEFPGA_BINARY") or REPO / "build/kubefpga").absolute()


def tool(name):
    """The path of a program, searched for in the same order as hack/lib.sh does."""
    folders = [os.environ.get("K8S_BIN"), str(REPO / ".tools/bin"), os.environ["PATH"]]
    found = shutil.which(name, path=os.pathsep.join(filter(None, folders)))
    if not found:
        raise FileNotFoundError(f"{name} is not installed; run hack/setup.sh")
    return found
