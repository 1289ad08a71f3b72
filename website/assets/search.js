// The ordinary search needs every word to match, and no page has a reader's paths and shapes.
// So an error that is pasted into it is cut down to its message, before the search reads it.
window.addEventListener(
  "input",
  (event) => {
    const field = event.composedPath()[0]; // the search's dialog is in a shadow tree
    const isTyped = event.inputType?.startsWith("delete") || event.data?.length === 1;
    if (isTyped || field === event.target || !(field instanceof HTMLInputElement)) return;
    const [error] = clinicMatching.errorsIn(field.value);
    if (error) field.value = error.message;
  },
  { capture: true },
);
