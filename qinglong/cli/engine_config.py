"""Settings as the engine takes them."""

from collections.abc import Callable

from qinglong.cli.context import Context
from qinglong.engine.config import EngineConfig
from qinglong.store.base import Store


def engine_config(context: Context, store: Store, report: Callable[[str], None]) -> EngineConfig:
    settings = context.settings
    max_storage = settings.max_storage
    if not store.clustered:
        # Some filesystems report no size at all.
        max_storage = min(max_storage, context.folder.total_bytes() // 4 or max_storage)
    return EngineConfig(
        name=settings.node_name,
        serves=True,
        slots=0 if settings.no_worker else settings.max_jobs,
        slots_are_fixed=settings.max_jobs_given or settings.no_worker,
        pass_env=settings.pass_env,
        labels=settings.labels,
        listen=None,
        log_cap=min(settings.log_cap, max_storage // 4),
        max_storage=max_storage,
        grace_ms=settings.grace_ms,
        lease_ms=settings.lease_ms,
        wait_alert_ms=settings.wait_alert_ms,
        timezone=context.timezone() or None,
        report=report,
    )
