"""The live page loses nothing that was typed, and shows nothing stale. In a real browser."""

import re
from pathlib import Path

import pytest
from browser import CONFIG, needs_chromium, on_screen, opened, press, replace_text, serving, type_at_the_end, visit
from conftest import write
from PIL import Image
from playwright.sync_api import expect
from sklearn.datasets import load_digits

pytestmark = needs_chromium


@pytest.fixture
def file():
    return write(CONFIG)


@pytest.fixture
def page(file):
    with serving(file.name) as (address, _), opened(address) as page:
        yield page


def test_a_draft_outlives_a_reload_and_the_server(file):
    with serving(file.name) as (address, server), opened(address, may_lose_server=True) as page:
        type_at_the_end(page, "- pool")
        typed = CONFIG + "  - pool"
        visit(page, address)
        type_at_the_end(page, "# another")  # typing before the offer is taken loses neither text
        visit(page, address)
        press(page, "Discard it")
        press(page, "Restore the draft")
        expect(page.locator(".layers").first).to_contain_text("14×14×8")
        assert on_screen(page) == typed

        server.send_signal(2)
        server.wait()
        type_at_the_end(page, "\n- pool")
        file.write_text(theirs := CONFIG.replace("8", "4"))
        with serving(file.name) as (address, _):
            page = page.context.new_page()
            visit(page, address)
            press(page, "Restore the draft")
            expect(page.locator(".layers").first).to_contain_text("7×7×8")
            expect(page.locator(".conflict")).to_be_visible()
            assert file.read_text() == theirs
            press(page, "Keep mine")
            expect(page.locator(".conflict")).to_be_hidden()
            press(page, "Save")
            expect(page.locator(".status")).to_have_text("Saved")
            assert file.read_text() == typed + "\n  - pool"
            assert page.evaluate("Object.keys(localStorage).filter((key) => key.includes(':draft:'))") == []


def test_what_is_typed_while_offline_arrives(file):
    with serving(file.name) as (address, _), opened(address, may_lose_server=True) as page:
        page.evaluate("socket.io.engine.transport.ws.send = () => {}")  # a line that is dead, and not yet known to be
        type_at_the_end(page, "- pool")
        page.evaluate("socket.io.engine.close()")
        expect(page.locator(".layers").first).to_contain_text("14×14×8")


def test_a_deleted_file_is_no_longer_called_saved(page, file):
    type_at_the_end(page, "- pool")
    page.keyboard.press("Control+s")
    expect(page.locator(".status")).to_have_text("Saved")
    file.unlink()
    expect(page.locator(".status")).to_have_text("")


def test_what_is_saved_is_on_the_screen_however_typing_and_another_editor_meet(page, file):
    status = page.locator(".status")
    for number, pause in enumerate(range(0, 340, 20)):
        page.locator(".cm-content").click()
        page.keyboard.press("Control+End")
        page.keyboard.press("Space")  # and back, so that the last round's "Saved" is gone
        expect(status).to_contain_text("Edited")
        page.keyboard.press("Backspace")
        expect(status).to_have_text("")
        file.write_text(theirs := f"# {'longer ' * (number % 3)}{number}\n{CONFIG}")
        page.wait_for_timeout(pause)
        page.keyboard.type(" # mine")
        page.keyboard.press("Control+s")
        expect(status).to_have_text(re.compile("^(Saved|Not saved)"))
        if status.inner_text() != "Saved":
            assert file.read_text() == theirs
            press(page, "Keep mine")
            expect(page.locator(".conflict")).to_be_hidden()
            page.keyboard.press("Control+s")  # from outside the editor
            expect(status).to_have_text("Saved")
        assert file.read_text() == on_screen(page)
        assert " # mine" in file.read_text()


def test_the_same_text_is_no_conflict_and_a_failure_looks_like_one(page, file):
    status, colour = page.locator(".status"), "(status) => getComputedStyle(status).color"
    replace_text(page, same := CONFIG + "  - pool\n")
    expect(status).to_contain_text("not saved")
    file.write_text(same)
    expect(status).to_have_text("")
    expect(page.locator(".conflict")).to_be_hidden()
    press(page, "Save")
    expect(status).to_have_text("Saved")
    saved_colour = status.evaluate(colour)
    replace_text(page, same + "# mine")
    file.write_text(CONFIG)
    press(page, "Save")
    expect(status).to_contain_text("Not saved")
    assert status.evaluate(colour) != saved_colour


def test_answers_stay_while_their_question_does(page):
    page.get_by_role("tab", name="Practice").click()
    page.get_by_label("Parameters of conv1").fill("608")
    page.get_by_label("Output shape of conv1").fill("(None, 28, 28, 8)")  # and never checked
    visit(page, page.url)
    page.get_by_role("tab", name="Practice").click()
    expect(page.get_by_text("2 of 2 right")).to_be_visible()

    replace_text(page, CONFIG + "  - pool # a comment\n")
    expect(page.get_by_text("2 of 4 right")).to_be_visible()
    replace_text(page, CONFIG + "  - pol\n")
    expect(page.get_by_text("The config has an error")).to_be_visible()
    expect(page.locator(".question")).to_have_count(0)
    replace_text(page, CONFIG.replace("kernel: 5", "kernel: 3"))
    expect(page.get_by_label("Parameters of conv1")).to_have_value("")
    replace_text(
        page,
        CONFIG.replace("layers:", "layers:\n  - conv: {filters: 3}\n").replace("input", "allow: any_filters\ninput"),
    )
    expect(page.get_by_label("Parameters of conv2")).to_have_value("608")


TYPED = {
    "input: [32, 32, 3]\nlayers:\n- conv: 16\n- pool\n- conv: 32\n- pool\nhead:\ndense: 64": (
        "input: [32, 32, 3]\nlayers:\n  - conv: 16\n  - pool\n  - conv: 32\n  - pool\nhead:\n  dense: 64"
    ),
    "layers:\n- conv:\nfilters: 8\nkernel: 5\n- pool: {size: 2}\n\ninput: [8, 8, 1]": (
        "layers:\n  - conv:\n      filters: 8\n      kernel: 5\n  - pool: {size: 2}\ninput: [8, 8, 1]"
    ),
    "input: [8, 8, 1]\nlayers:\n- residual:\n- conv: 1 # same\n- conv: 1\n\n- pool": (
        "input: [8, 8, 1]\nlayers:\n  - residual:\n      - conv: 1 # same\n      - conv: 1\n  - pool"
    ),
    "layers:\n- pool\ninput: [8, 8, 1]\nhead: {}\nwhen:\nnot_regression:\ndata: {resize: crop}": (
        "layers:\n  - pool\ninput: [8, 8, 1]\nhead: {}\nwhen:\n  not_regression:\n    data: {resize: crop}"
    ),
    "input: [8, 8, 1]\nlayers:\n- pool\nname: mine": "input: [8, 8, 1]\nlayers:\n  - pool\nname: mine",
    # With the spaces that a student is used to typing.
    "input: [8, 8, 1]\nlayers:\n  - conv: 4\n  - pool": "input: [8, 8, 1]\nlayers:\n    - conv: 4\n    - pool",
}


def test_a_network_is_typed_into_an_empty_file_without_counting_spaces():
    with serving(write("").name) as (address, _), opened(address) as page:
        for keys, text in TYPED.items():
            page.locator(".cm-content").click()
            page.keyboard.press("Control+a")
            page.keyboard.press("Delete")
            expect(page.locator(".problems")).to_contain_text("is empty")
            page.keyboard.type(keys)
            assert on_screen(page) == text
            expect(page.locator(".problems")).to_be_empty()


def test_figures_follow_an_extended_file_and_the_pin_box_names_what_is_pinned():
    write("extends: grandparent.yaml", "parent.yaml")
    write(CONFIG, "grandparent.yaml")
    with serving(write("extends: parent.yaml").name) as (address, _), opened(address) as page:
        table = page.locator(".layers").first
        write(CONFIG.replace("8", "64"), "grandparent.yaml")
        expect(table).to_contain_text("28×28×64")
        write("extends: uncle.yaml", "parent.yaml")
        expect(page.locator(".network.stale")).to_be_visible()
        expect(page.get_by_role("button", name="Pin this model")).to_be_disabled()
        write(CONFIG.replace("8", "16"), "uncle.yaml")
        expect(table).to_contain_text("28×28×16")

        page.get_by_label("Pin one from the zoo").click()
        page.get_by_role("option", name="alexnet", exact=True).click()
        expect(page.locator(".drawing.pinned")).to_contain_text("alexnet (pinned)")
        press(page, "Pin this model")
        expect(page.locator(".drawing.pinned")).to_contain_text("model (pinned)")
        expect(page.locator(".choice").first).not_to_contain_text("alexnet")


def drop(page, path):
    """As the system does it, which is the only way to drop a folder."""
    box = page.locator(".drop").bounding_box()
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(Path(path).resolve())], "dragOperationsMask": 1}
    place = {"x": box["x"] + 50, "y": box["y"] + 20, "data": data}
    for kind in ("dragEnter", "dragOver"):
        session.send("Input.dispatchDragEvent", {"type": kind, **place})
    page.wait_for_selector(".q-uploader__dnd")
    for kind in ("dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, **place})


def test_a_folder_jams_nothing_and_the_last_picture_wins():
    for digit, side in ((7, 3000), (0, 64), (4, 64)):
        Image.fromarray((load_digits().images[digit] * 15).astype("uint8")).resize((side, side)).save(f"{digit}.bmp")
    Path("folder").mkdir()
    with serving("digits") as (address, _), opened(address) as page:
        page.get_by_role("tab", name="Picture").click()
        expect(page.locator(".views")).to_contain_text("knows only 10 classes: 0, 1, 2")
        answer, maps = page.locator(".prediction tbody td"), page.get_by_alt_text("The maps of conv1")
        saliency = page.get_by_alt_text("The picture and its saliency")

        def shown():
            return [answer.first.inner_text(), saliency.get_attribute("src"), maps.get_attribute("src")]

        drop(page, "4.bmp")
        alone = shown()
        assert alone[0] == "4"
        drop(page, "folder")
        expect(page.locator(".views")).to_contain_text("not a folder")
        expect(answer).to_have_count(0)
        for name in ("7.bmp", "0.bmp", "4.bmp"):
            drop(page, name)
        expect(page.locator(".views .file")).to_have_text("4.bmp")
        assert shown() == alone


SMALLEST_LABEL = """(cone) => Math.min(...[...cone.querySelectorAll("text")].map(
    (text) => text.getAttribute("font-size") * text.getScreenCTM().a))"""


@pytest.mark.parametrize("width", [1280, 800])
def test_a_deep_network_can_be_taught_from(width):
    with serving(write("extends: efficientnet-b0\n").name) as (address, _), opened(address) as page:
        page.set_viewport_size({"width": width, "height": 720})
        panel = page.locator(".working")
        expect(panel).to_be_in_viewport() if width > 900 else expect(panel).not_to_be_in_viewport()
        page.locator("summary", has_text="stage 2").click()
        page.locator(".drawing [data-layer=add3]").first.click(force=True)
        expect(page.get_by_role("button", name="add3", exact=True)).to_be_in_viewport()
        expect(page.locator("details[data-stage='stage 4'] th").first).to_be_in_viewport()
        expect(page.locator(".cone")).to_contain_text("squeeze-and-excitation")
        assert page.locator(".cone").evaluate(SMALLEST_LABEL) > 10
        press(page, "Close")
        expect(panel).to_be_hidden()
        type_at_the_end(page, "head: {outputs: 7}")
        expect(page.locator("summary").last).to_contain_text("→ 7 ")
        expect(page.locator("details[open] b")).to_have_text(["stage 1", "stage 2", "stage 4"])
