"""The short-lived process that installs a project's packages, or prepares this node for one of the project's jobs.

It is trusted, as it opens the store. pip and npm run in a sandbox of their own.
"""

import sys

from qinglong.installation import Installation
from qinglong.model.errors import QinglongError
from qinglong.model.packages import from_install_words
from qinglong.scripts import project_packages
from qinglong.sources.subscription.child import reported
from qinglong.sources.subscription.failures import CODES


def main(project: str, *install_words: str) -> int:
    """With no words, it prepares the node."""

    def work(installation: Installation) -> None:
        try:
            if install_words:
                project_packages.install(installation, project, from_install_words(install_words))
            else:
                project_packages.prepare_node(installation, project)
        except QinglongError as error:
            raise QinglongError(error.message, error.code if error.code in CODES else "install_failed") from None
        except OSError as error:
            raise QinglongError(f"Cannot write in the script folder: {error.strerror}.", "install_failed") from None

    return reported(work)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
