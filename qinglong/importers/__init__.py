"""Turn a crontab or a QingLong 2 backup into task files and secrets."""
