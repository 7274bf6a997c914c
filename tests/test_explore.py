"""The live page, in a real browser."""

import http.client
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from browser import CONFIG, needs_chromium, opened, replace_text, serving
from conftest import write
from PIL import Image
from playwright.sync_api import expect
from sklearn.datasets import load_digits

from builder.catalogue import known_names
from builder.classroom.page.document import Document
from builder.errors import InputError


@needs_chromium
def test_typing_picking_pinning_and_the_file():
    file = write(CONFIG)
    with serving("model.yaml") as (address, server), opened(address) as page:
        table = page.locator(".layers").first
        expect(table).to_contain_text("28×28×8")
        page.locator(".cm-content").click()
        page.keyboard.press("Control+End")
        page.keyboard.type("  - pol")
        expect(page.locator(".cm-line.wrong-line")).to_contain_text("did you mean 'pool'")
        expect(page.locator(".problems")).to_contain_text("Line 4")
        page.keyboard.press("Backspace")
        page.keyboard.type("ol")
        expect(table).to_contain_text("14×14×8")
        expect(page.locator(".wrong-line")).to_have_count(0)

        table.get_by_role("button", name="pool1").press("Enter")
        expect(page.locator(".working")).to_contain_text("(N − F + 2·P)/S + 1(28 − 2 + 2·0)/2 + 1 = 14")
        expect(page.locator(".cone")).to_contain_text("sees 6×6 pixels")

        assert file.read_text() == CONFIG
        file.write_text(CONFIG.replace("8", "64"))
        expect(page.locator(".conflict")).to_be_visible()
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".config")).to_contain_text("changed elsewhere, so it was not overwritten")
        page.get_by_role("button", name="Load the file").click()
        expect(table).to_contain_text("28×28×64")
        file.write_text(seven := "input: [32, 32, 64]\nlayers: [conv: {filters: 64, kernel: 7}]\n")
        expect(table).to_contain_text("200,768")

        page.get_by_role("button", name="Pin this model").click()
        hostile = "<img src=x onerror=alert(1)>"
        three = seven.replace("kernel: 7", "repeat: 3") + f"description: {hostile}\nblocks: {{}}\n"
        replace_text(page, three)
        expect(page.locator(".network")).to_contain_text("44.8% fewer")
        expect(page.locator(".layers.pinned")).to_contain_text("200,768")
        page.keyboard.press("Control+s")
        expect(page.locator(".config")).to_contain_text("Saved")
        assert file.read_text() == three
        replace_text(page, f"input: [8, 8, 1]\nlayers: ['{hostile}']")
        expect(page.locator(".problems")).to_contain_text(hostile)
        assert not [each for each in psutil.Process(server.pid).memory_maps() if "tensorflow" in each.path]


@needs_chromium
def test_sliders_practice_and_a_picture():
    Image.fromarray((load_digits().images[7] * 15).astype("uint8")).resize((64, 64)).save("seven.png")
    with serving("digits") as (address, _), opened(address) as page:
        page.get_by_role("tab", name="Sliding window").press("Enter")
        grid = page.locator(".grid")
        for name, working in {
            "size": "(6 − 3 + 2·0)/1 + 1 = 4",
            "kernel": "(6 − 4 + 2·0)/1 + 1 = 3",
            "stride": "(6 − 4 + 2·0)/2 + 1 = 2",
            "padding": "(6 − 4 + 2·1)/2 + 1 = 3",
            "dilation": "⌊(6 − (2·(4 − 1) + 1) + 2·1)/2⌋ + 1 = 1",
        }.items():
            page.locator(".slider", has_text=name).locator("[tabindex='0']").press("ArrowRight")
            expect(grid).to_contain_text(working)
        expect(grid).to_contain_text("27 of the 36 pixels are never seen")
        page.get_by_role("button", name="Max pool").click()
        page.get_by_role("button", name="Step").click()
        expect(page.get_by_text("Step 2 of 9")).to_be_visible()
        page.get_by_role("button", name="Play").click()
        expect(page.get_by_text("Step 2 of 9")).to_have_count(0)

        page.get_by_role("tab", name="Activations").click()
        page.locator(".slider", has_text="x -1").locator("[tabindex='0']").press("ArrowRight")
        expect(page.get_by_role("img", name="The curve of leaky_relu")).to_contain_text("−0.9 → −0.18")

        page.get_by_role("tab", name="Practice").click()
        answer = page.get_by_label("Parameters of norm1")
        for given, reply in (("32", "moving mean and variance"), ("64", "1 of ")):
            answer.fill(given)
            answer.press("Enter")
            expect(page.locator(".views")).to_contain_text(reply)

        page.get_by_role("tab", name="Picture").click()
        dropped = page.evaluate_handle(DROPPED_FILE, list(Path("seven.png").read_bytes()))
        page.locator(".drop").dispatch_event("dragover", {"dataTransfer": dropped})
        page.locator(".q-uploader__dnd").dispatch_event("drop", {"dataTransfer": dropped})
        expect(page.locator(".prediction tbody td").first).to_have_text("7")
        expect(page.get_by_alt_text("The picture and its saliency")).to_be_visible()
        expect(page.get_by_alt_text("The maps of conv1")).to_be_visible()
        page.locator("input[type=file]").set_input_files(write("junk", "junk.png"))
        expect(page.locator(".views")).to_contain_text("That cannot be read")


DROPPED_FILE = """(bytes) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([new Uint8Array(bytes)], "seven.png", {type: "image/png"}));
    return transfer;
}"""


def test_only_the_printed_address_is_answered():
    with serving("lenet5") as (address, server):
        place = urlsplit(address)

        def answer(path, **headers):
            connection = http.client.HTTPConnection(place.hostname, place.port)
            connection.request("GET", path, headers=headers)
            return connection.getresponse()

        page = answer(f"/?{place.query}")
        cookie = page.getheader("Set-Cookie").partition(";")[0]
        socket = "/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
        upgrade = {
            "Upgrade": "websocket",
            "Connection": "Upgrade",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "A" * 22 + "==",
        }
        assert (page.status, answer(socket, Cookie=cookie, **upgrade).status) == (200, 101)
        refused = [
            answer("/"),
            answer("/?token=wrong"),
            answer(f"/?{place.query}", Host=f"example.test:{place.port}"),
            answer(f"/?{place.query}", Origin="http://127.0.0.1:1"),
            answer(socket, **upgrade),
            answer(socket, Cookie=cookie, Origin="http://example.test", **upgrade),
        ]
        assert [response.status for response in refused] == [403] * 6
        listening = [each.laddr.ip for each in psutil.Process(server.pid).net_connections() if each.status == "LISTEN"]
        assert listening == ["127.0.0.1"]


@pytest.mark.quick
def test_the_editor_reads_only_the_configs_own_files_and_the_zoo():
    write(CONFIG, "parent.yaml")
    write("secret: 1234", "other.yaml")
    document = Document(write("extends: parent.yaml"), known_names(), is_writable=True)
    assert [document.calculated(f"extends: {name}")[0].params for name in ("parent.yaml", "lenet5")] == [608, 61_706]
    document.save("extends: other.yaml")
    plan, (problem,) = document.calculated("extends: other.yaml")
    assert (plan, problem.line, "secret" in problem.message, "neither a zoo name" in problem.message) == (
        None,
        1,
        False,
        True,
    )


@pytest.mark.quick
def test_saving_keeps_line_endings_and_links_and_spares_the_zoo():
    Path("real.yaml").write_bytes(b"\xef\xbb\xbf" + CONFIG.replace("\n", "\r\n").encode())
    Path("link.yaml").symlink_to("real.yaml")
    document = Document(Path("link.yaml"), known_names(), is_writable=True)
    assert document.saved_text == CONFIG
    document.save("a\nb\n")
    assert (Path("link.yaml").is_symlink(), Path("real.yaml").read_bytes()) == (True, b"a\r\nb\r\n")
    with pytest.raises(InputError, match="download a copy"):
        Document(Path("real.yaml"), known_names(), is_writable=False).save("")
