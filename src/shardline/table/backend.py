"""What the engine works on: one stage's tables, catalog, queues and time. It only holds them together."""

from collections.abc import Callable

from shardline.aws.account import Account
from shardline.aws.client import Client
from shardline.aws.meter import Meter
from shardline.aws.scheduler import Scheduler
from shardline.aws.transport import Endpoint, HttpTransport
from shardline.table.catalogs import Catalogs
from shardline.table.heat import Heat
from shardline.table.tables import Tables


class Backend:
    """`connect` makes the client of another service, such as "sqs", when it is first needed."""

    def __init__(self, dynamodb: Client, stack: str, connect: Callable[[str], Client]) -> None:
        self.stack = stack
        self.tables = Tables(dynamodb, stack)
        self.catalogs = Catalogs(self.tables)
        self.lease = self.catalogs.lease
        self.scheduler, self.meter, self.now = dynamodb.scheduler, dynamodb.meter, dynamodb.clock.now
        self.heat = Heat(self.scheduler.monotonic)
        self.earlier_reads: dict[tuple[str, str], tuple[int, int]] = {}  # by entity and path, for ReadAhead
        self._connect = connect
        self._clients = {"dynamodb": dynamodb}

    @classmethod
    def open(
        cls, account: Account, stack: str, scheduler: Scheduler | None = None, meter: Meter | None = None
    ) -> "Backend":
        scheduler = scheduler or Scheduler()

        def transport_to(service: str) -> Endpoint:
            if not scheduler.on_loop:
                return HttpTransport(account, service)
            from shardline.aws.loop_transport import LoopTransport

            return LoopTransport(account, service, scheduler)

        def connect(service: str, meter: Meter | None = None) -> Client:
            transport = scheduler.blocking(lambda: transport_to(service))
            return Client(transport, scheduler, account.keeps_time or transport.on_this_machine, meter)

        return cls(connect("dynamodb", meter), stack, connect)

    def client(self, service: str) -> Client:
        return self._clients.get(service) or self._clients.setdefault(service, self._connect(service))

    def stamp_time(self) -> float:
        """`now`, once it is exact enough to order writes by."""
        self.tables.client.clock.calibrate(self.catalogs.read_head)
        return self.now()

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()
