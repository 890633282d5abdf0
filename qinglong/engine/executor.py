"""Between attempts and processes: a claim becomes a launch, and an exit becomes a result."""

from qinglong.process.supervisor import Supervisor


class Executor(Supervisor):
    pass
