// The front page's box. It shows only the catalogue's words, and never the reader's.
(() => {
  const box = document.getElementById("finder-text");
  if (!box) return;
  const [verdict, list, otherwise] = ["verdict", "answers", "otherwise"].map((name) =>
    document.getElementById(`finder-${name}`),
  );
  const VERDICTS = {
    error: ["No lesson has this error.", "This error is in:"],
    symptom: ["No lesson matches these words. The tables below list every symptom.", "Closest first:"],
  };

  function element(tag, markdown) {
    const made = document.createElement(tag);
    markdown.split("`").forEach((part, i) => made.append(i % 2 ? element("code", part) : part));
    return made;
  }

  function item({ lesson, because }) {
    const link = element("a", `${lesson.number}. ${lesson.title}`);
    link.href = lesson.page;
    const row = document.createElement("li");
    row.append(link);
    if (because !== lesson.title) row.append(element("div", because));
    if (lesson.check) row.append(element("div", `First check: ${lesson.check}`));
    return row;
  }

  function show() {
    const text = box.value.trim();
    const { kind, answers } = clinicMatching.answer(text);
    verdict.textContent = text && VERDICTS[kind][Math.sign(answers.length)];
    list.replaceChildren(...answers.map(item));
    otherwise.hidden = !text;
  }

  box.addEventListener("input", show);
  window.addEventListener("pageshow", show);
})();
