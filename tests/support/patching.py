"""Change the product inside a real server: shorten its times, or give it a fault."""

import textwrap


def patched(site, code):
    """The variables for `site.serve`, under which that code runs before the product does."""
    folder = site.write(f"patch-{len(site.servers)}/sitecustomize.py", textwrap.dedent(code)).parent
    return {"PYTHONPATH": f"{folder}:{site.env['PYTHONPATH']}"}


def hanging_executor(while_exists):
    """Code that blocks the supervisor's thread, as a hung disk would, for as long as that file exists."""
    return textwrap.dedent(f"""
        import os, time
        from qinglong.engine import membership
        from qinglong.process.supervisor import Supervisor

        def keep_time(self, original=Supervisor._keep_time):
            while os.path.exists({str(while_exists)!r}):
                time.sleep(0.02)
            original(self)

        Supervisor._keep_time = keep_time
        membership.STALLED_AFTER_SECONDS = 0.5
    """)
