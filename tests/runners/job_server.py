"""Beam's own job server, with two workers. It writes its port to the file given."""

import sys

from apache_beam.runners.portability import local_job_service_main
from apache_beam.runners.portability.fn_api_runner import fn_runner


class TwoWorkers(fn_runner.FnApiRunner):
    """Behind a job server, the runner ignores `--direct_num_workers`."""

    def __init__(self, **options):
        super().__init__(**options)
        self._num_workers = 2


if __name__ == "__main__":
    fn_runner.FnApiRunner = TwoWorkers
    local_job_service_main.run([f"--port_file={sys.argv[1]}"])
