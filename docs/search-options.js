// The search reads "-" as "not", and rejects "--set". So an option's dashes become non-breaking hyphens, which look
// the same and are plain letters to it. docs/tools/search_options.py does likewise in the index.
document.querySelector("[data-md-component=search-query]").addEventListener("input", ({ target: box }) => {
  const caret = box.selectionStart;
  box.value = box.value.replaceAll("--", "\u2011\u2011");
  box.setSelectionRange(caret, caret);
});
