"""All that one worker does for one monitor, apart from the work of the two agents.

Every method may wait for a broker, and may raise `Unavailable`, after which it can be called again.
They run one at a time, on the monitor's own thread.
"""

import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from streamdrift.decoding import Decoder
from streamdrift.engine import config_fingerprint
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.groups import GroupMember
from streamdrift.kafka.outages import Unavailable
from streamdrift.records.events import to_json
from streamdrift.worker import pacing
from streamdrift.worker.epochs import ensure_epoch, has_lost_partials, next_epoch
from streamdrift.worker.evaluate_task import EvaluateTask
from streamdrift.worker.health import JoinAlarm, TopicCheck
from streamdrift.worker.logs import monitor_log
from streamdrift.worker.status import MonitorStatus
from streamdrift.worker.store import CheckpointStore, Epoch, LatestWindow, Outlook, election_group
from streamdrift.worker.summarize_task import SummarizeTask

# A gap or a refused write shows within a checkpoint or two of joining the groups.
_SETTLES_AFTER = 10.0

# Checkpoints are further apart when they are costly or large.
_MIN_PAUSE, _MAX_PAUSE = 5.0, 60.0
_CPU_SHARE = 0.01
_BYTES_A_SECOND = 500_000
# A new cutoff holds from the next checkpoint, which it brings forward by so many seconds.
_CUTOFF_HASTE = 4.0


class MonitorCoordinator:
    def __init__(self, status: MonitorStatus, cluster: Cluster, decoder: Decoder) -> None:
        monitor = status.monitor
        self.summarize_task: SummarizeTask | None = None
        self.evaluate_task: EvaluateTask | None = None
        self._status = status
        self._decoder = decoder
        self._log = monitor_log(monitor)
        self._fingerprint = config_fingerprint(monitor, status.reference)
        self._store = CheckpointStore(monitor, cluster)
        self._topic_check = TopicCheck(self._store)
        self._join_alarm = JoinAlarm(self._store, status.reference.hash)
        self._elected = False
        self._partials_lost: Epoch | None = None
        self._checkpoint_at = time.monotonic() + _MIN_PAUSE
        self._polled_at = 0.0
        self._active_at = time.monotonic()
        self._active = True
        """The last fetch of the input brought something."""
        self._joined_at: float | None = None
        self._tidied = self._table_read = 0
        group = election_group(monitor, cluster)
        with ExitStack() as unless_joining:
            unless_joining.callback(self._store.close)
            self._election = GroupMember(cluster, group, monitor.topic("partials"), self)
            unless_joining.pop_all()

    @property
    def settled(self) -> bool:
        """Has the monitor run for so long that an earlier failure would have come again?"""
        return self._joined_at is not None and time.monotonic() - self._joined_at > _SETTLES_AFTER

    def on_assign(self, partitions: list[int]) -> dict[int, int]:
        """Handle an assignment in the election group. Its consumer reads no records."""
        self._elected |= 0 in partitions
        self._store.cluster.news.set()
        return {}

    def on_revoke(self, partitions: list[int], *, lost: bool) -> None:
        if 0 in partitions:
            self._elected = False
            if not lost:
                with suppress(Unavailable):
                    self._checkpoint_evaluate_task()
            self.drop_evaluate_task()

    def poll(self) -> None:
        """Send the summarizers' output, checkpoint if it is time, and fetch for both agents."""
        try:
            self._maintain()
        except Unavailable:
            self._wait_for_brokers()
            raise
        self._update_status()
        self._fetch()

    def checkpoint(self) -> None:
        began, size = time.thread_time(), 0
        if self.summarize_task is not None:
            size += self.summarize_task.checkpoint()
        if self.evaluate_task is not None:
            size += self._checkpoint_evaluate_task()
            self._share_outlook()
            if size or self._tidied != self._store.table.volume:
                self._store.table.tidy()
                self._tidied = self._store.table.volume
        pause = max((time.thread_time() - began) / _CPU_SHARE, size / _BYTES_A_SECOND)
        self._checkpoint_at = time.monotonic() + min(max(pause, _MIN_PAUSE), _MAX_PAUSE)

    def wake(self) -> None:
        """End a rest. Any thread may call this."""
        self._store.cluster.news.set()

    def drop_summarize_task(self) -> None:
        summarize_task, self.summarize_task = self.summarize_task, None
        if summarize_task is not None:
            summarize_task.close()

    def drop_evaluate_task(self, *, partials_lost: bool = False) -> None:
        evaluate_task, self.evaluate_task = self.evaluate_task, None
        if evaluate_task is not None:
            self._partials_lost = evaluate_task.epoch if partials_lost else None
            evaluate_task.close()

    def close(self) -> None:
        """Leave the groups, so that other workers take over at once."""
        # The process may live on, so a failure must not leave a member behind that holds its role.
        with closing(self._store), closing(self._election), ExitStack() as rest:
            rest.callback(self.drop_evaluate_task)
            self.drop_summarize_task()

    def _maintain(self) -> None:
        store = self._store
        self._election.poll(100, 0)
        store.table.poll()
        self._topic_check.run()
        store.producer.keep_up()
        if self._join_alarm.watch(self._election.problem):
            self._log.error("%s", self._election.problem)
        if self.summarize_task is not None:
            self.summarize_task.send()
            if not self.summarize_task.behind:
                store.producer.push()
            self.summarize_task.probe_quiet_partitions()
        self._follow_epoch()
        if self.evaluate_task is not None:
            self.evaluate_task.share_cutoff()
            self.evaluate_task.share_controls()
        haste = (
            _CUTOFF_HASTE
            if self.summarize_task is not None and self.summarize_task.has_new_cutoff
            else 0
        )
        if time.monotonic() >= self._checkpoint_at - haste:
            self._update_status()
            self.checkpoint()
            if self.summarize_task is not None and self.summarize_task.stuck:
                self._log.warning("A partition's records have stopped coming. Joining again.")
                self.drop_summarize_task()

    def _wait_for_brokers(self) -> None:
        """Stay in the group, and take on no work that cannot be delivered."""
        if self.summarize_task is not None:
            self.summarize_task.hold()
            self._poll_input(0)

    def _follow_epoch(self) -> None:
        """Run each stage that the epoch in force and the election call for, and no other."""
        store = self._store
        epoch = store.epoch or ensure_epoch(store, self._fingerprint)
        if self.evaluate_task is not None and self.evaluate_task.epoch != epoch:
            self.drop_evaluate_task()
        if self._elected and self.evaluate_task is None:
            epoch = self._start_epoch_if_needed()
            self.evaluate_task = EvaluateTask(store, epoch, self._status.reference)
            self._log.info("Evaluating windows.")
        if self.summarize_task is not None and self.summarize_task.epoch != epoch:
            self.drop_summarize_task()
        standby = epoch.fingerprint != self._fingerprint
        if standby and not self._status.standby:
            self._log.info("Standing by: the monitor runs with another reference or window.")
        self._status.standby = standby
        if self.summarize_task is None and not standby:
            self.summarize_task = SummarizeTask(store, epoch, self._status.reference, self._decoder)

    def _start_epoch_if_needed(self) -> Epoch:
        epoch = ensure_epoch(self._store, self._fingerprint)
        lost = epoch == self._partials_lost or has_lost_partials(self._store, epoch)
        if epoch.fingerprint == self._fingerprint and not lost:
            return epoch
        successor = next_epoch(self._store, self._fingerprint, epoch)
        self._election.confirm({0: successor.partials})  # A worker that was frozen stops here.
        self._store.declare(successor)
        if epoch.fingerprint == self._fingerprint:
            self._log.warning("Partials were deleted. Reading their rows again.")
        else:
            self._log.info("Took over with this worker's reference and window.")
        return successor

    def _checkpoint_evaluate_task(self) -> int:
        if self.evaluate_task is None:
            return 0
        if size := self.evaluate_task.checkpoint():
            self._election.commit({0: self.evaluate_task.offset})
        return size

    def _share_outlook(self) -> None:
        # They are compared as JSON, in which one NaN equals another.
        stored = self._store.outlook
        if to_json(outlook := self._own_outlook(stored)) != to_json(stored):
            self._store.set_outlook(outlook)

    def _own_outlook(self, before: Outlook) -> Outlook:
        status, result = self._status, self._status.latest
        latest = result and LatestWindow(result.window, result.status, result.reference)
        firing = [replace(each, findings=[]) for each in status.firing]
        return Outlook(status.blind, latest or before.latest, firing)

    def _fetch(self) -> None:
        # An evaluator that is behind comes first, as long as the input's group hears from us.
        behind = self.evaluate_task is not None and self.evaluate_task.behind
        if behind:
            if time.monotonic() - self._polled_at > 1:
                self._poll_input(0)
        elif self._active and self.summarize_task is not None:
            self._poll_input(pacing.GATHER)
        else:
            self._rest()
        if self.evaluate_task is not None:
            self.evaluate_task.poll(settled=self.settled)

    def _rest(self) -> None:
        """Wait until something happens, or a turn is due for what goes by the clock."""
        cluster, began = self._store.cluster, time.monotonic()
        longest, step = pacing.rest(began - self._active_at, cluster.allowance)
        while True:
            left = began + longest - time.monotonic()
            cluster.news.wait(min(step, left))
            self._election.poll(100, 0)
            self._store.table.poll()  # This also fetches for the monitor's other readers.
            self._poll_input(0)
            if self._active or cluster.news.is_set() or left <= step:
                break
        cluster.news.clear()
        if self.summarize_task is not None and not self._active:
            # The answer would otherwise lie unused for the whole of the next rest.
            self.summarize_task.probe_quiet_partitions(pacing.GATHER)

    def _poll_input(self, timeout: float) -> None:
        self._polled_at = time.monotonic()
        try:
            self._active = self.summarize_task is not None and self.summarize_task.poll(timeout)
        except Unavailable:
            self.drop_summarize_task()  # A rebalance failed halfway.
            raise
        if self._active:
            self._active_at = time.monotonic()

    def _update_status(self) -> None:
        status, summarize_task = self._status, self.summarize_task
        evaluator = self.evaluate_task and self.evaluate_task.evaluator
        join = self.evaluate_task.join if self.evaluate_task else None
        status.labels = labels = join.status if join else None
        status.blind = {
            **(evaluator.blind if evaluator else {}),
            **({"labels": unseen} if join and (unseen := join.blind) else {}),
            **(summarize_task.problems if summarize_task else {}),
            **({"group": problem} if (problem := self._election.problem) else {}),
        }
        self._joined_at = None if "group" in status.blind else self._joined_at or time.monotonic()
        status.failure = None if self.settled else status.failure
        status.partitions = summarize_task.describe_partitions() if summarize_task else {}
        status.evaluating = evaluator is not None
        status.latest = status.latest if evaluator else None
        firing = evaluator.firing if evaluator else []
        status.firing = [*firing, *labels.firing] if labels else firing
        status.expired = evaluator.expired if evaluator else 0
        outlook = status.outlook
        if self._table_read != self._store.table.volume:
            self._table_read, outlook = self._store.table.volume, self._store.outlook
            status.controls = self._store.controls.all()
        status.outlook = self._own_outlook(outlook) if evaluator else outlook
