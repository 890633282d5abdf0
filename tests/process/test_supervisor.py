import subprocess
import sys
import textwrap

SERVER = """
    import subprocess, sys, threading
    from qinglong.process.helper import run_helper
    from qinglong.process.location import StoreLocation
    from qinglong.process.pidfile import PidFile
    from qinglong.process.supervisor import Supervisor
    from qinglong.store.folder import DataFolder

    folder = DataFolder(sys.argv[1])
    supervisor = Supervisor(folder, PidFile(folder, "owner"), StoreLocation({}, [], []), print)

    def work():
        try:
            print(%s)
        finally:
            supervisor.close()

    supervisor.order(threading.Thread(target=work).start)
    supervisor.run()
"""


def beside_a_supervisor(site, expression):
    """The value of the expression in another thread of a process that runs one."""
    site.folder.create()
    program = textwrap.dedent(SERVER) % expression
    command = [sys.executable, "-c", program, site.data]
    return subprocess.run(command, env=site.env, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def test_another_threads_child_keeps_its_exit_status(site):
    run = "subprocess.run('exit 7', shell=True, capture_output=True).returncode"
    assert beside_a_supervisor(site, f"{{{run} for _ in range(200)}}") == "{7}"


def test_a_helper_reports_its_exit_its_output_or_its_timeout(site):
    cases = "(['sh', '-c', 'echo $X; exit 3'], 30), (['sleep', '600'], 0.05)"
    results = f"[tuple(run_helper(argv, {{'X': 'said'}}, seconds)) for argv, seconds in ({cases})]"
    assert beside_a_supervisor(site, results) == r"[(3, b'said\n'), (None, b'')]"
