"""Savers that record, lag or fail."""

from concurrent.futures import Future
from queue import SimpleQueue

from stepwire import InMemorySaver


class RecordingSaver(InMemorySaver):
    def __init__(self):
        super().__init__()
        self.saves = []

    def save(self, thread_id, records):
        self.saves.append((thread_id, records))
        super().save(thread_id, records)

    def crashed_after(self, count):
        """What a new process would find, had only the first saves been stored."""
        survivor = InMemorySaver()
        for save in self.saves[:count]:
            survivor.save(*save)
        return survivor

    @property
    def size(self):
        return sum(len(record.data) for _, records in self.saves for record in records)


class HeldSaver(InMemorySaver):
    """Stores nothing until it is told to."""

    def __init__(self):
        super().__init__()
        self.held = SimpleQueue()

    def save(self, thread_id, records):
        receipt = Future()
        self.held.put((thread_id, records, receipt))
        return receipt

    def release(self):
        thread_id, records, receipt = self.held.get(timeout=10)
        super().save(thread_id, records)
        receipt.set_result(None)


class FailingSaver(InMemorySaver):
    """Loses every save past the first few, and says so at once or through a future."""

    def __init__(self, good_saves, *, through_future):
        super().__init__()
        self.good_saves = good_saves
        self.through_future = through_future

    def save(self, thread_id, records):
        self.good_saves -= 1
        if self.good_saves >= 0:
            return super().save(thread_id, records)
        if not self.through_future:
            raise OSError("disk full")
        receipt = Future()
        receipt.set_exception(OSError("disk full"))
        return receipt
