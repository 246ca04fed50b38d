"""Running a command as someone other than root."""

import os

# A prefix for a command. It can still read the checkout, wherever that is.
UNPRIVILEGED = [] if os.geteuid() != 0 else [
    "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=+dac_read_search",
    "--ambient-caps=+dac_read_search", "env", "HOME=/nonexistent"]
