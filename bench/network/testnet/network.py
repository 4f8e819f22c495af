"""The hosts, their links and the layouts.

A host's interface, `wire`, ends as portN in the namespace of the switches. There, the bridges rack0 and rack1
are joined by a trunk. Only the layouts `racks` and `sites` put hosts on rack1.
"""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from . import delay
from .namespace import Namespace, NetworkError, Unavailable

LAYOUTS = ("even", "racks", "slow", "delay", "traffic")
# The benchmark of algorithms leaves out `sites`, where each of its calls would take a round trip.
ALL_LAYOUTS = (*LAYOUTS, "sites")
DEFAULT_RATE = 100_000_000
DEFAULT_ROUND_TRIP = 0.05
MOST_HOSTS = 250
INTERFACE = "wire"
SUBNET = "192.0.2"  # reserved for documentation
SWITCH_ADDRESS = f"{SUBNET}.254"
DEGRADED_HOST = 1  # the slow one, and the target of the traffic
SLOW_SHARE = 0.25
TRAFFIC_SHARE = 0.6
# tbf passes a bundle of packets whole only if it fits the burst. It cuts a larger one into single packets,
# and with a timer for each, two networks of 8 hosts already overload two cores.
PACKETS_PER_BUNDLE = 8


def shape(device: str, rate: float) -> str:
    # Faster links need a larger burst, or they lose part of their rate to late timers.
    burst = round(32 * 1024 * max(1, rate / DEFAULT_RATE))
    return f"qdisc replace dev {device} root tbf rate {rate:.0f}bit burst {burst} latency 20ms"


def hardware_address(host: int) -> str:
    return f"02:00:00:00:00:{host + 1:02x}"


class Network:
    """A context manager. `rate` is in bits a second, and holds for each direction of each link.

    `round_trip` is in seconds, between sites.
    """

    def __init__(
        self,
        hosts: int,
        layout: str = "even",
        rate: int = DEFAULT_RATE,
        cap_bundles: bool = True,
        round_trip: float = DEFAULT_ROUND_TRIP,
    ) -> None:
        if not 2 <= hosts <= MOST_HOSTS:
            raise NetworkError(f"a network has 2 to {MOST_HOSTS} hosts, not {hosts}")
        self.rate = rate
        self.layout = "even"
        self.hosts: list[Namespace] = []
        self._cap_bundles = cap_bundles
        self._neighbour: Namespace | None = None
        self._stream: subprocess.Popen[str] | None = None
        self._has_delay_lines = False
        self._round_trip = round_trip
        self._has_long_line = False
        self._last_port = 20000
        self._namespaces = ExitStack()
        try:
            self.switch = self._new_namespace(None)
            self._make_racks()
            for host in range(hosts):
                self.hosts.append(self._make_host(host, hosts, rate))
            self.change(layout)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Network":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop_stream()
        self._namespaces.close()

    @staticmethod
    def address(host: int) -> str:
        return f"{SUBNET}.{host + 1}"

    def new_port(self) -> int:
        self._last_port += 1
        return self._last_port

    def prepare(self, layout: str) -> None:
        """Does the slow part of a later change now, and fails if the layout cannot be had."""
        if layout not in ALL_LAYOUTS:
            raise NetworkError(f"{layout!r} is not one of the layouts {', '.join(ALL_LAYOUTS)}")
        count = len(self.hosts)
        if layout == "traffic" and self._neighbour is None:
            self._neighbour = self._make_host(count, count, self.rate * TRAFFIC_SHARE)
        if layout == "delay" and not self._has_delay_lines:
            delay.make_lines(self.switch, range(count))
            for host in range(count):
                joint = f"joint{host}"
                self.switch.batch("ip", [*self._bridge(joint), f"link set near{host} master {joint}"])
            self._has_delay_lines = True
        if layout == "sites" and not self._has_long_line:
            delay.make_lines(self.switch, ["Long"], self._round_trip / 2 * 1000)
            ends = ["link set nearLong master jointLong", "link set farLong master rack1"]
            self.switch.batch("ip", [*self._bridge("jointLong"), *ends])
            self._has_long_line = True

    def change(self, layout: str) -> None:
        """Connections survive, though packets that are on their way may be lost."""
        self.prepare(layout)
        changed = {self.layout} ^ {layout}
        if changed & {"racks", "delay", "sites"}:
            self._plug_in(layout)
        if "slow" in changed:
            rate = self.rate * (SLOW_SHARE if layout == "slow" else 1)
            self._shape_link(self.hosts[DEGRADED_HOST], DEGRADED_HOST, rate)
        if "traffic" in changed:
            self._stop_stream()
            if layout == "traffic":
                self._start_stream()
        self.layout = layout

    def _new_namespace(self, parent: Namespace | None) -> Namespace:
        namespace = Namespace(parent)
        self._namespaces.callback(namespace.close)
        return namespace

    @staticmethod
    def _up(device: str) -> list[str]:
        # Without IPv6, a host has one address and an idle network is silent.
        return [f"link set {device} addrgenmode none", f"link set {device} up"]

    def _bridge(self, name: str) -> list[str]:
        return [f"link add {name} type bridge mcast_snooping 0", *self._up(name)]

    def _make_racks(self) -> None:
        lines = ["link set lo up", "link add trunk0 type veth peer name trunk1"]
        for rack in (0, 1):
            lines += [*self._bridge(f"rack{rack}"), f"link set trunk{rack} master rack{rack}"]
            lines += self._up(f"trunk{rack}")
        # A launcher such as mpirun works from here. A bridge would otherwise change address with its ports.
        lines += ["link set rack0 address 02:00:00:00:00:fe", f"address add {SWITCH_ADDRESS}/24 dev rack0"]
        try:
            self.switch.batch("ip", lines)
            self.switch.batch("tc", [shape(f"trunk{rack}", self.rate) for rack in (0, 1)])
        except Unavailable:
            raise
        except NetworkError as error:
            raise Unavailable(f"the kernel must offer bridges, veth and tbf: {error}") from error

    def _make_host(self, host: int, count: int, rate: float) -> Namespace:
        namespace = self._new_namespace(self.switch)
        namespace.run(["hostname", f"host{host}"])
        peer = f"name {INTERFACE} address {hardware_address(host)} netns {namespace.pid}"
        port = f"port{host}"
        self.switch.batch(
            "ip", [f"link add {port} type veth peer {peer}", f"link set {port} master rack0", *self._up(port)]
        )
        lines = [
            "link set lo up",
            *self._up(INTERFACE),
            f"address add {self.address(host)}/24 dev {INTERFACE}",
        ]
        if self._cap_bundles:
            lines.append(f"link set {INTERFACE} gso_max_segs {PACKETS_PER_BUNDLE}")
        # A lost ARP message would stall a connection for a second.
        lines += [
            f"neighbour add {self.address(other)} lladdr {hardware_address(other)} dev {INTERFACE}"
            for other in range(count)
            if other != host
        ]
        namespace.batch("ip", lines)
        self._shape_link(namespace, host, rate)
        return namespace

    def _shape_link(self, namespace: Namespace, host: int, rate: float) -> None:
        namespace.batch("tc", [shape(INTERFACE, rate)])
        self.switch.batch("tc", [shape(f"port{host}", rate)])

    def _plug_in(self, layout: str) -> None:
        lines = [f"link set trunk1 master {'jointLong' if layout == 'sites' else 'rack1'}"]
        for host in range(len(self.hosts)):
            rack = f"rack{host % 2}"
            bridge = {"racks": rack, "sites": rack, "delay": f"joint{host}"}.get(layout, "rack0")
            lines.append(f"link set port{host} master {bridge}")
            if self._has_delay_lines:
                lines.append(f"link set far{host} {'master rack0' if layout == 'delay' else 'nomaster'}")
        lines += [f"link set rack{rack} type bridge fdb_flush" for rack in (0, 1)]
        self.switch.batch("ip", lines)

    def _start_stream(self) -> None:
        assert self._neighbour is not None
        command = [sys.executable, "-I", str(Path(__file__).with_name("stream.py"))]
        self._stream = self._neighbour.start(
            [*command, self.address(DEGRADED_HOST)], stdout=subprocess.PIPE, start_new_session=True
        )
        assert self._stream.stdout is not None
        if not self._stream.stdout.readline():
            raise NetworkError("the competing traffic did not start")

    def _stop_stream(self) -> None:
        if self._stream is not None:
            self._stream.kill()
            self._stream.communicate()
            self._stream = None
