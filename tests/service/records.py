import secrets
from datetime import UTC, datetime

from driftline import Timing
from driftline_service.jobs.job import Job, Record

TIMING = Timing(total_ms=1, queue_ms=0, steps=[])


def new_record(**fields):
    usual = {"id": secrets.token_hex(16), "chain": "toy", "frame_bytes": 5, "created_at": datetime.now(UTC)}
    job = Job(**usual | fields)
    return Record(job=job, settings='{"é": 1}', stem=f"{job.id}.{secrets.token_hex(4)}")
