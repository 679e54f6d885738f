"""A party's links, and the gRPC streams under them."""

import queue
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NoReturn

from vfl.errors import Error, PeerError, public_part
from vfl.transport import channels, greeting
from vfl.transport.channels import LINK, OPTIONS, OTHER_COMMAND, Dialler, bind, grpc
from vfl.transport.credentials import Credentials, fingerprint_of
from vfl.transport.frames import MalformedError
from vfl.transport.greeting import (
    SECONDS_TO_GREET,
    Admission,
    Introduction,
    LinkGreeting,
    certificate_of_caller,
    with_version,
)
from vfl.transport.link import Link, Shaper, Switchboard
from vfl.transport.topology import Endpoint


def _background(target: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=target, args=arguments, daemon=True).start()


class _DaemonThreads(ThreadPoolExecutor):
    """An open stream must not keep the process from ending."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keys: Any) -> Future[Any]:
        future = Future[Any]()
        _background(lambda: future.set_result(function(*arguments, **keys)))
        return future


def try_listening(address: str, tls: Credentials | None) -> None:
    """Raises what `Network.listen` would. It answers nobody, so a waiting peer just dials again."""
    server = grpc.server(_DaemonThreads(), options=OPTIONS)
    bind(server, address, tls)
    server.start()
    server.stop(0).wait()


class Network:
    def __init__(
        self,
        endpoint: Endpoint,
        agreed: dict[str, Any],
        tls: Credentials | None,
        warn: Callable[[str], None],
    ) -> None:
        self._endpoint, self._name, self._tls = endpoint, endpoint.name, tls
        self._agreed, self._warn = with_version(agreed), warn
        if tls is not None:
            # The library for certificates is slow to load.
            from vfl.transport.tls import check_for_endpoint

            check_for_endpoint(tls, endpoint, warn)
        self._admission = Admission(endpoint, tls is not None, warn)
        self._diallers = {peer: Dialler(endpoint, tls, peer) for peer in endpoint.callees}
        self._session = secrets.token_hex(16)
        # Set it before a peer can be met. `met` has the peers' own.
        self.introduction, self.met = Introduction(), dict[str, Introduction]()
        self._certificate = None if tls is None else fingerprint_of(tls.certificate)
        self.board = Switchboard()
        self.callers, self.callees = endpoint.callers, endpoint.callees
        self.links = {
            peer: Link(peer, self.board, Shaper(endpoint.bandwidth, endpoint.latency))
            for peer in self.callers + self.callees
        }
        self._server: Any = None
        self._closed = threading.Event()

    def listen(self, address: str) -> int:
        """Returns the port."""
        of_serving = dict.fromkeys((channels.LINE, channels.WISHES), self._tell_the_command)
        self._server = grpc.server(
            _DaemonThreads(),
            channels.handlers({LINK: self._answer, **of_serving}),
            options=[*OPTIONS, *self._admission.options],
            maximum_concurrent_rpcs=self._admission.most_streams,
        )
        port = bind(self._server, address, self._tls)
        self._server.start()
        return port

    def connect(self, addresses: dict[str, str]) -> None:
        """Returns once every peer has been met."""
        for peer in self.callees:
            _background(self._dial, self.links[peer], addresses[peer])
        _background(self._watch)
        self.board.wait(lambda: all(link.session for link in self.links.values()))

    def finish(self) -> None:
        """Returns once every peer has finished too."""
        for link in self.links.values():
            link.say_bye()
        self.board.wait(lambda: all(link.said_bye for link in self.links.values()))
        self._linger(lambda link: link.delivered, self._endpoint.timeout)
        self._close(None)

    def abort(self, error: Error) -> None:
        self.board.fail(error)
        reason = public_part(error)
        if not isinstance(error, PeerError):
            reason = f"{self._name} stopped: {reason}"
        self._close(reason)

    def refuse(self, addresses: dict[str, str], error: Error) -> NoReturn:
        """In place of `connect`. It meets the peers that are there only to tell them the error."""
        impatience = threading.Timer(greeting.SECONDS_TO_REFUSE, self.board.fail, [error])
        impatience.daemon = True
        impatience.start()
        try:
            with suppress(Error):
                self.connect(addresses)
        finally:
            impatience.cancel()
            self.abort(error)
        raise error

    def _linger(self, done: Callable[[Link], bool], seconds: float) -> None:
        links = self.links.values()
        with self.board.changed:
            self.board.changed.wait_for(
                lambda: all(done(each) or not each.streaming for each in links), seconds
            )

    def _close(self, reason: str | None) -> None:
        self._closed.set()
        for link in self.links.values():
            link.hang_up(reason)
        self._linger(lambda _: False, 1.0)
        for link in self.links.values():
            link.detach()
        if self._server is not None:
            self._server.stop(0.5).wait()

    def _greeting(self, link: Link) -> LinkGreeting:
        return LinkGreeting(
            name=self._name,
            to=link.peer,
            run=self._endpoint.run,
            session=self._session,
            peer_session=link.session,
            received=link.received,
            timeout=self._endpoint.timeout,
            agreed=self._agreed,
            introduction=self.introduction.model_copy(update={"certificate": self._certificate}),
        )

    def _attach(self, link: Link, theirs: LinkGreeting) -> int:
        self.met.setdefault(link.peer, theirs.introduction)
        stream = link.attach(
            theirs.session, theirs.received, min(theirs.timeout, self._endpoint.timeout)
        )
        declines = self.introduction.declines or theirs.introduction.declines
        if not declines and (error := self._greeting(link).disagreement(theirs)):
            self.board.fail(error)
        return stream

    def _admit(self, first: bytes, context: Any) -> tuple[Link, int | None, bytes]:
        """The caller's link, its new stream unless it only asks, and the answer to its greeting."""
        theirs = LinkGreeting.from_frame(first)
        self._admission.require_known(theirs, context)
        link = self.links[theirs.name]
        with self.board.changed:
            if objection := self._greeting(link).objection(theirs):
                raise MalformedError(objection)
            if theirs.only_asks:
                return link, None, self._greeting(link).to_frame()
            shown = {"certificate": certificate_of_caller(context)}
            theirs.introduction = theirs.introduction.model_copy(update=shown)
            return link, self._attach(link, theirs), self._greeting(link).to_frame()

    def _tell_the_command(self, _: object, context: Any) -> None:
        context.abort(
            OTHER_COMMAND,
            f"{self._name} is there to {self._agreed.get('command', 'train')}, and does not run "
            "vfl serve. To run both side by side, give it a `serve_address` in every party's job",
        )

    def _answer(self, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        impatience = threading.Timer(min(SECONDS_TO_GREET, self._endpoint.timeout), context.cancel)
        impatience.daemon = True
        impatience.start()
        try:
            link, stream, answer = self._admit(next(requests, b""), context)
        except MalformedError as error:
            self._admission.note_refusal(str(error))
            context.abort(grpc.StatusCode.PERMISSION_DENIED, str(error))
        finally:
            impatience.cancel()

        def read(stream: int) -> None:
            with suppress(grpc.RpcError):
                link.incoming(stream, requests)

        if stream is not None:
            _background(read, stream)
        yield answer
        if stream is not None:
            yield from link.outgoing(stream)

    def ask(
        self, peer: str, address: str, renewed: Callable[[], Credentials | None]
    ) -> LinkGreeting:
        """In place of `connect`. It dials until the peer is there, and returns its greeting.

        It warns of each new reason why a peer that is there does not answer. The peer's service
        is none, since a host that stands by serves too.
        """
        dialler, told = self._diallers[peer], ""
        mine = self._greeting(self.links[peer]).model_copy(update={"only_asks": True})
        while True:
            dialler.tls = renewed()
            try:
                with dialler.open_channel(grpc, address) as channel:
                    talk = channel.stream_stream(LINK)
                    call = talk(iter([mine.to_frame()]), timeout=SECONDS_TO_GREET)
                    theirs = LinkGreeting.from_frame(next(call, b""))
                if objection := mine.objection(theirs):
                    raise MalformedError(objection)
                return theirs
            except grpc.RpcError as error:
                cause = dialler.note_failure(error.details() or "", error.code())
                cause = cause or dialler.failed_handshake
            except MalformedError as error:
                cause = f"{address} is not {peer}: {error}."
            if cause and cause != told:
                self._warn(told := cause)
            time.sleep(dialler.next_pause())

    def other_release(self, theirs: LinkGreeting) -> str | None:
        return self._greeting(self.links[theirs.name]).other_release(theirs)

    def _dial(self, link: Link, address: str) -> None:
        dialler, serves_since = self._diallers[link.peer], None
        while not (self._closed.is_set() or link.said_bye):
            try:
                with dialler.open_channel(grpc, address) as channel:
                    self._converse(link, channel)
                dialler.note_success()
            except grpc.RpcError as error:
                refusal = dialler.note_failure(error.details() or "", error.code())
                if refusal and link.session is None:
                    return self.board.fail(PeerError(refusal))
                is_service = error.code() is OTHER_COMMAND
                if (refusal or is_service) and self._endpoint.stands_by:
                    gone = f"{link.peer} has ended, since another of its commands is there now."
                    return self.board.fail(PeerError(gone))
                serves_since = self._meet_a_service(dialler, serves_since) if is_service else None
            except MalformedError as error:
                dialler.note_failure(str(error))
            self._closed.wait(dialler.next_pause())
        return None

    def _meet_a_service(self, dialler: Dialler, since: float | None) -> float:
        """Returns when it first did. The service may be about to make way for the run."""
        timeout, now = self._endpoint.timeout, time.monotonic()
        if since is None:
            self._warn(f"{dialler.last_failure}. {self._name} tries for another {timeout:g} s.")
            return now
        if now - since > timeout:
            self.board.fail(PeerError(f"{dialler.last_failure}."))
        return since

    def _converse(self, link: Link, channel: Any) -> None:
        """One stream, from the greeting to its end."""
        mine, attached = self._greeting(link), queue.SimpleQueue[int | None]()

        def requests() -> Iterator[bytes]:
            yield mine.to_frame()
            if (stream := attached.get()) is not None:
                yield from link.outgoing(stream)

        call = channel.stream_stream(LINK)(requests())
        _background(self._cut_when_silent, link, call)
        try:
            theirs = LinkGreeting.from_frame(next(call, b""))
            if objection := mine.objection(theirs):
                raise MalformedError(objection)
            attached.put(stream := self._attach(link, theirs))
            link.incoming(stream, call)
        finally:
            attached.put(None)

    def _cut_when_silent(self, link: Link, call: Any) -> None:
        """Only a new connection shows whether the peer has died, or just this one."""
        started, patience = time.monotonic(), self._diallers[link.peer].patience
        ended = threading.Event()
        call.add_done_callback(lambda _: ended.set())
        while not ended.wait(patience / 10):
            last_sign = max(started, min(link.last_heard, link.stuck_since))
            if time.monotonic() - last_sign > (patience if link.session else 20):
                call.cancel()

    def _watch(self) -> None:
        started = time.monotonic()
        while not self._closed.wait(min(0.1, self._endpoint.timeout / 20)):
            for link in self.links.values():
                if link.session is None and time.monotonic() - started > self._endpoint.patience:
                    self.board.fail(self._not_reached(link.peer))
                elif link.session and not link.said_bye and (error := self._breakdown(link)):
                    self.board.fail(error)

    def _not_reached(self, peer: str) -> PeerError:
        proxy = ", `proxy`" if self._endpoint.proxy and peer in self.callees else ""
        last = self._diallers[peer].last_failure if peer in self.callees else ""
        return PeerError(
            f"{peer} was not reached within {self._endpoint.patience:g} s. Check that it runs, its "
            f"address{proxy} and the certificates, or raise `start_timeout`."
            + (f" The last try ended with: {last}" if last else "")
        )

    def _breakdown(self, link: Link) -> PeerError | None:
        timeout, now = self._endpoint.timeout, time.monotonic()
        if now - link.last_heard > timeout:
            return PeerError(
                f"{link.peer} has been silent for {timeout:g} s, so it or its link is down. "
                "Once it is back, start all parties again with --resume."
            )
        # Greetings and heartbeats may pass where nothing larger does.
        if now - link.stuck_since > timeout and link.streams_while_stuck > 1:
            return PeerError(
                f"The link between {self._name} and {link.peer} has carried no data for "
                f"{timeout:g} s, though both run. Check the proxies and firewalls on the way, or "
                "raise `timeout`. Then start all parties again with --resume."
            )
        return None
