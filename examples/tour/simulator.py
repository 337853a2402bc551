"""A stand-in for a simulator, with two bad habits. Whatever it starts ends by itself within a minute."""

import subprocess
import sys
import time


def start_telemetry() -> None:
    subprocess.Popen(["sleep", "60"], start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_for_licence_server() -> None:
    time.sleep(60)


if __name__ == "__main__":
    if sys.argv[1] == "with-telemetry":
        start_telemetry()
    elif sys.argv[1] == "licensed":
        wait_for_licence_server()
