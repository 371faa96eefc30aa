from teachkit import site


def test_a_link_to_a_glossary_term_finds_its_heading():
    assert 'href="glossary.html#KV-cache"' in site.prose_html("[cache](glossary.ipynb#KV-cache)")
    assert '<h3 id="KV-cache">' in site.prose_html("### KV cache")
