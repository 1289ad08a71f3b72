// From a pasted error or a typed symptom to lessons. `CLINIC_INDEX` is written from the catalogue.
const clinicMatching = (({ errors, lessons }) => {
  const byNumber = new Map(lessons.map((lesson) => [lesson.number, lesson]));

  // Errors. Only letters are compared, so quotes, numbers and wrapped lines make no difference.
  const letters = (text) => text.toLowerCase().replace(/\x1b\[[\d;]*m|[^a-z]/g, "");
  const IS_AN_ERROR = /\w(Error|Exception|Warning):|Traceback \(most recent/;

  // The last comes first: it is the one that stopped the program.
  function errorsIn(text) {
    const plain = letters(text);
    const place = (error) => Math.max(...error.marks.map((m) => plain.lastIndexOf(letters(m))));
    return errors.filter((error) => place(error) >= 0).sort((a, b) => place(b) - place(a));
  }

  // A clue starts a word, and does not run on into another: `.data` is not in `.dataset`.
  function hasClue(lesson, text) {
    const spaced = text.replace(/([a-z])([A-Z][a-z])/g, "$1 $2");
    return lesson.clues.some((clue) => {
      const literal = clue.replace(/\W/g, "\\$&");
      const start = /^\w/.test(clue) ? "(?<![a-z])" : "";
      const end = /\w$/.test(clue) ? "(ing|cell)?(?![a-z])" : "";
      return new RegExp(start + literal + end, "i").test(spaced);
    });
  }

  function byError(found, text) {
    const answers = found.flatMap((error) => {
      const support = (lesson) =>
        found.filter((other) => other.lessons.includes(lesson.number)).length +
        hasClue(lesson, text) / 2;
      return error.lessons
        .map((number) => ({ lesson: byNumber.get(number), because: `\`${error.message}\`` }))
        .sort((a, b) => support(b.lesson) - support(a.lesson));
    });
    return answers.filter((a, i) => answers.findIndex((b) => b.lesson === a.lesson) === i);
  }

  // Symptoms. Words that mean the same here count as the first of their line.
  const SAME = [
    "not no never nothing dont doesnt wont cant cannot isnt arent didnt without hardly barely",
    "weight weights parameter parameters params",
    "change move update budge",
    "stay stuck remain frozen freeze still plateau",
    "learn improve better progress converge",
    "grow increase rise climb explode blow diverge runaway infinity huge",
    "large larger high higher big bigger above exceed overestimate",
    "low lower small underestimate",
    "same identical constant flat",
    "every all any each always",
    "return reward score",
    "actor policy",
    "gradient grad",
    "state observation obs input",
    "environment env game",
    "0 zero",
    "nan inf",
    "gpu cuda",
    "memory ram",
    "recurrent lstm gru rnn",
    "remember forget recall",
    "temperature alpha",
    "crash collide collision obstacle",
    "add sum",
    "probability prob probs",
    "llm language",
    "network net",
  ];
  const FILLER = new Set(
    `a an the my our your its it i im ive we is are was were be been being am do does did has have
    had to of in on at by for from with and or but so that this these than then as if when while
    why what how which who can could will would should just even very really also there they them
    me get gets got keep keeps after into about up out s some help please like pytorch torch use
    using used try tried agent model train training run runs running`.split(/\s+/),
  );
  const stem = (word) =>
    word.length < 4 ? word : word.replace(/ies$/, "y").replace(/(ing|ed|es|s)$/, "").replace(/e$/, "");
  const FIRST = new Map(
    SAME.flatMap((line) => line.split(" ").map((word, _, all) => [stem(word), stem(all[0])])),
  );

  function wordsOf(text) {
    const tokens = text
      .toLowerCase()
      .replace(/['’]s\b|['’]|\.0+\b/g, "")
      .replace(/\b(go|goes|going|went) up\b/g, "rise")
      .replace(/\bin[- ]place\b/g, "inplace")
      .match(/[a-z\d]+/g) ?? [];
    const kept = tokens.filter((token) => !FILLER.has(token)).map(stem);
    return new Set(kept.map((word) => FIRST.get(word) ?? word));
  }

  const described = lessons.map((lesson) => {
    const texts = [...lesson.symptoms, ...lesson.otherPhrases];
    const phrases = texts.map((text) => ({ text, words: wordsOf(text) }));
    return { lesson, phrases, vocabulary: wordsOf([...texts, lesson.topics].join(" ")) };
  });

  // A word that few lessons use says much. One that none uses counts a little against every match.
  const users = (word) => described.filter(({ vocabulary }) => vocabulary.has(word)).length;
  const weight = (word) => (users(word) ? Math.log(1 + lessons.length / users(word)) : 0.5);
  const total = (words) => [...words].reduce((sum, word) => sum + weight(word), 0);
  const WEAKEST_MATCH = 0.33;

  function bySymptom(text) {
    const asked = [...wordsOf(text)];
    const answers = described.map(({ lesson, phrases, vocabulary }) => {
      const shared = asked.filter((word) => vocabulary.has(word));
      const likeness = ({ words }) =>
        total(asked.filter((word) => words.has(word))) / Math.sqrt(total(asked) * total(words)) || 0;
      const best = phrases.reduce((a, b) => (likeness(b) > likeness(a) ? b : a));
      // One shared word is a match only if it is all that was asked.
      const isChance = asked.length > shared.length && shared.filter((w) => w !== "not").length < 2;
      const score = isChance ? 0 : (likeness(best) + total(shared) / total(asked)) / 2;
      return { lesson, because: best.text, score: score || 0 };
    });
    const ranked = answers.sort((a, b) => b.score - a.score);
    const bar = Math.max(WEAKEST_MATCH, 0.7 * ranked[0].score);
    return ranked.filter(({ score }) => score >= bar).slice(0, 4);
  }

  function answer(text) {
    const found = errorsIn(text);
    if (found.length) return { kind: "error", answers: byError(found, text) };
    // Another error's traceback shares words with every lesson, and none of them means anything.
    if (IS_AN_ERROR.test(text)) return { kind: "error", answers: [] };
    return { kind: "symptom", answers: bySymptom(text) };
  }

  return { answer, errorsIn };
})(CLINIC_INDEX);
