"""Short chat templates that use the language's constructs."""

TEMPLATES = {
    # Each uses the constructs of that family's published templates.
    "smollm2 and qwen2": (
        "{% for turn in messages %}{% if loop.first and messages[0]['role'] != 'system' %}"
        "{{ '<|im_start|>system\nBe kind<|im_end|>\n' }}{% endif %}"
        "{{'<|im_start|>' + turn['role'] + '\n' + turn['content'] + '<|im_end|>' + '\n'}}{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
    ),
    "qwen2.5": """{%- if tools %}
    {%- for tool in tools %}{{- tool | tojson }}{%- endfor %}
{%- elif messages[0]['role'] != 'system' %}
    {{- "<|im_start|>system\\n{\\"be\\": \\"kind\\"}}<|im_end|>\\n" }}
{%- endif %}
{%- for turn in messages %}
    {%- if (turn.role == "user") or (turn.role == "assistant" and not turn.tool_calls) %}
        {{- '<|im_start|>' + turn.role + '\\n' + turn.content + '<|im_end|>' }}
    {%- elif (loop.index0 == 0) or (messages[loop.index0 - 1].role != "tool") %}
        {%- for call in turn.tool_calls %}{{- call.name }}{%- endfor %}
        {{- '\\n<tool_call>' ~ loop.last }}
    {%- endif %}
{%- endfor %}
""",
    "llama3": """{{- bos_token }}
{%- if not year is defined %}
    {%- if strftime_now is defined %}{%- set year = strftime_now("%Y")[:2] %}{%- endif %}
{%- endif %}

{#- The system message goes first. #}
{%- if messages[0]['role'] == 'system' %}
    {%- set opening = messages[0]['content']|trim %}
    {%- set messages = messages[1:] %}
{%- endif %}
{%- if builtin is defined or tools is not none and not tools is none %}
    {{- builtin | reject('equalto', 'code') | join(", ") + tools | tojson(indent=4) -}}
{%- endif %}
{{- "Century: " + year + "\\n\\n" }}{{ opening }}
{%- for turn in messages %}
    {%- if not (turn.role == 'tool' or 'tool_calls' in turn) and not messages|length == 9 %}
        {{- '<|im_start|>' + turn['role'] + '\\n\\n'+ turn['content'] | trim + eos_token }}
    {%- endif %}
    {%- if turn.content is mapping or turn.content is iterable %}{{ turn.content | tojson }}{% endif %}
{%- endfor %}
""",
    "mistral": "{% set asked = messages | selectattr('role', 'equalto', 'user') | list %}"
    "{% for turn in messages if turn.role != 'system' %}{{ loop.index }}{{ turn == asked[-1] }}{{ loop.last }}"
    "{% for key, value in turn.items() if key != 'role' %}[INST]{{ value }}{% endfor %}{% endfor %}"
    "{{ messages | rejectattr('content') | list | length }}",
    "white space": "  {% if true %}  \r\n a \n\t{# note #}\n b {%+ if 1 +%}\n{{ 1 }}\n  {{ 2 -}} \n {%- endif -%} \n"
    "c {% endif %}\n  {%+ set x = 1 %}{ {#- -#} }\n\n",
    "scopes": "{% set n = 0 %}{% set s = namespace(n=0) %}{% for m in messages[::-1] %}{{ n }}{% set n = n + 1 %}"
    "{% set s.n = s.n + 1 %}{% if loop.index is even %}{% continue %}{% elif loop.index > 2 %}{% break %}{% endif %}"
    "{% generation %}{{ m.role | upper }}{% endgeneration %}{% for k, v in m.items() %}{{ k }}={{ v }}{% endfor %}"
    "{% endfor %}{{ n }}{{ s.n }}{{ m }}",
    "macros": "{% macro show(t, times=2) %}{{ t * times }}{{ caller() if caller }}{% endmacro %}"
    "{% macro down(n) %}{{ n }}{{ down(n - 1) if n }}{% endmacro %}{{ show(messages[0].role) | upper }}{{ down(3) }}"
    "{% call show('a', times=1) %}b{% endcall %}{% set text | trim %} {{ show('c') }} {% endset %}[{{ text }}]"
    "{% filter upper %}d{% endfilter %}{% with a = 1 %}{{ a }}{% endwith %}{% raw %}{{ e }}{% endraw %}"
    "{% for m in messages if m.role == 'none' %}{% else %}f{% endfor %}{% set a, b = 1, 2.50 %}{{ a / b }}",
    "printing": "{{ messages }}{{ messages | tojson(indent=2, ensure_ascii=true, sort_keys=true) }}{{ (1,) }}"
    "{{ messages | map(attribute='role') | unique | sort | list }}{{ {'b': 1e-7, 'A': none} | dictsort }}"
    "{{ '%s-%d' % ('a', 1) }}{{ '{}{x}'.format(1, x=true) }}{{ messages[-1].content | indent(2, true) | title }}"
    "{{ '<' + '>' | safe }}{{ '12' | int + 2.567 | round(1) }}{{ 'a b c'.rsplit(' ', 1) }}{{ 1 < 2 < 2 }}",
    "values": "{% set c = messages[-1].content %}{{ -7 // 2 }} {{ -7 % 3 }} {{ 7 % -3 }} {{ 1 + 2 * 3 }} {{ none }}"
    "{{ c | length }}{{ c[-3:] }}{{ c[1] }}{{ c.startswith('H') }}{{ c.replace('e', 'EE').rstrip() }}"
    "{{ messages[0].content.split('</think>')[-1].lstrip('\\n') }}{{ 'x' if 'z' not in c }}{{ '' or 'b' 'c' }}"
    "{{ {'a': {'b': 2}}.a['b'] }}{{ messages[0].get('name', 'n') }}{{ range(5, 0, -2) | join('-') }}"
    "{{ missing | default('d') }}{{ ([1] + [true]) == [1, 1] }}{{ (messages | last).role | capitalize }}",
}
