{% set names, sizes, ns = [], {'a': 1}, namespace(all=[]) %}
{% for port in var('ports') if port != 'mull' %}
  {% do names.append(port | title) %}{% do sizes.update({port: loop.index * 2 - 1}) %}{% set ns.all = ns.all + [port[:2]] %}
{% endfor %}
{% set words = 'a,b'.split(',') %}{% do words.insert(0, words.pop()) %}
{% set day = modules.datetime.date(2024, 2, 28) + modules.datetime.timedelta(days=2) %}
{% set results = [
  names, sizes, ns.all, words, tojson(sizes), '%s has %03d' % ('oban', 7), -7 % 3, 7 / 2, 2 + 3 * -1, 1e-3 + 1,
  day, day.strftime('%d/%m/%y'), (modules.datetime.datetime(2024, 3, 2, 6) - modules.datetime.datetime.strptime('2024-02-28', '%Y-%m-%d')).days,
  modules.re.sub('(\\w+)-(\\d+)', '\\2_\\1', 'pier-4'), modules.re.findall('\d', 'a1b2'), modules.re.match('a(.)', 'abc').group(1),
  joined('+', 1, 2, end='!'), joined(), first_even([3, 4, 6]), first_even([]), 'x' is sequence, none is iterable,
  zip([1, 2], 'ab') | list, local_md5('a'), fromjson('{"a": [1]}').a, 'a.b.c'.rsplit('.', 1), '7'.zfill(3), '{}!'.format(1),
  'a b_c'.title(), 'one two three four' | truncate(9),
  target.name, this, model.name, project_name, config.get('materialized'), env_var('FERRY_LINE', 'none'), ref('ports'), var('season', 'low'),
  graph.nodes.values() | selectattr('resource_type', 'equalto', 'snapshot') | map(attribute='name') | sort if execute,
] %}
{% for result in results %}
select {{ loop.index }} as place, '{{ escape_single_quotes(result | string) }}' as result union all
{% endfor %}
select -1, '{{ 0.00001 }} {{ 1.5e20 }} {{ 0.5 }}' union all
select {% call bracketed() %} 0 {% endcall %}, '{% raw %}{{ kept }}{% endraw %}'
