import pytest

from stategate.policies.settings import Limits, UpstreamSettings
from stategate.proxy.upstreams import Upstreams
from tests.wire.scripted import LEGACY, MODERN, Scripted


@pytest.fixture(params=[MODERN, LEGACY])
def era(request):
    return request.param


@pytest.fixture
async def scripted():
    """Makes scripted upstreams, not yet started."""
    made = []

    def make(era=MODERN):
        made.append(Scripted(era))
        return made[-1]

    yield make
    for server in made:
        await server.stop()


@pytest.fixture
async def server(scripted, era):
    return await scripted(era).start()


@pytest.fixture
async def connect():
    """Makes an Upstream from its settings. `.changes` collects what it reports."""
    made = []

    def make(reply_bytes=32 * 1024**2, **settings):
        made.append(Upstreams({"shop": UpstreamSettings(**settings)}, Limits(reply_bytes=reply_bytes)))
        upstream = made[-1]["shop"]
        upstream.changes = []
        made[-1].on_change(lambda _, method, params: upstream.changes.append((method, params)))
        return upstream

    yield make
    for upstreams in made:
        await upstreams.close()
